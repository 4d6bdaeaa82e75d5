package kubeconfig

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"

	"kubeferry.dev/kubeferry/internal/format/manifest"
)

const pemBegin = "-----BEGIN"

// normalizePEM decodes any base64 around PEM data and trims its lines, so that the same certificate always gives the
// same bytes. A value that is not PEM is returned unchanged, and fails validation later.
func normalizePEM(value []byte) []byte {
	value = manifest.Text(value)
	if len(bytes.TrimSpace(value)) == 0 {
		return nil
	}
	text := value
	for layers := 0; !bytes.Contains(text, []byte(pemBegin)); layers++ {
		decoded, ok := manifest.Base64(text)
		if !ok || layers == maxBase64Layers {
			return value
		}
		text = manifest.Text(decoded)
	}
	var normalized []byte
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		normalized = append(append(normalized, bytes.TrimSpace(line)...), '\n')
	}
	return normalized
}

// certificates returns the certificates in data, or none if a PEM block is incomplete. Like client-go, it skips a
// complete block that is not a valid certificate.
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
