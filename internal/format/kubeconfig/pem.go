package kubeconfig

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"

	"kubeferry.dev/kubeferry/internal/format/manifest"
)

const pemBegin = "-----BEGIN"

// pemBytes takes the layers of base64 off PEM and tidies its lines, so that one
// certificate is always the same bytes. Anything else comes back as it was, for vetting to refuse.
func pemBytes(value []byte) []byte {
	value = manifest.Text(value)
	if len(bytes.TrimSpace(value)) == 0 {
		return nil
	}
	text := value
	for layers := 0; !bytes.Contains(text, []byte(pemBegin)); layers++ {
		decoded, ok := manifest.Base64(text)
		if !ok || layers == maxWrapping {
			return value
		}
		text = manifest.Text(decoded)
	}
	var tidied []byte
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		tidied = append(append(tidied, bytes.TrimSpace(line)...), '\n')
	}
	return tidied
}

// certificates returns the certificates in data, or none if a block is unfinished.
// Like client-go, it passes over a whole block that it cannot use.
func certificates(data []byte) []*x509.Certificate {
	var found []*x509.Certificate
	unread := bytes.Count(data, []byte(pemBegin))
	for {
		block, rest := pem.Decode(data)
		if block == nil {
			break
		}
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			found = append(found, certificate)
		}
		data = rest
		unread--
	}
	if unread > 0 || hasPrefix(bytes.TrimSpace(data), "-") {
		return nil
	}
	return found
}
