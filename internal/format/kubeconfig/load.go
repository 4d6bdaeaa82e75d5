package kubeconfig

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/internal/format/manifest"
)

const (
	// MaxSize is the most bytes that a kubeconfig may have.
	MaxSize = 1 << 20
	// MaxContexts is the most contexts that a kubeconfig may have.
	MaxContexts = 1000

	maxValues = 200 * MaxContexts
)

// file is a parsed kubeconfig.
type file struct {
	*clientcmdapi.Config
	origin origin
	// statesCurrent tells an empty current-context from one that is missing.
	statesCurrent bool
	// readFile is nil unless the kubeconfig is the user's own.
	readFile func(name string) ([]byte, error)
}

// Document is a kubeconfig that did not come from a Secret.
type Document struct {
	// Name says in messages where it came from.
	Name string
	// Content is the parsed kubeconfig, and Text the input that it was parsed from.
	Content manifest.Object
	Text    []byte
	// ReadFile, if set, inlines the files that a chosen context names. Set it only for a file of the user's own.
	ReadFile func(name string) ([]byte, error)
}

// Entries is Find for a Document.
func (d Document) Entries(contexts func(name string) bool) ([]Entry, error) {
	file, err := decode(origin(d.Name), d.Content, d.Text)
	if err != nil {
		return nil, err
	}
	file.readFile = d.ReadFile
	return file.entries(contexts)
}

// Is reports whether a parsed document is a kubeconfig, or the start of one.
func Is(document manifest.Object) bool {
	if kind := document.String("kind"); kind != "" {
		return kind == "Config" && !strings.Contains(document.String("apiVersion"), "/")
	}
	return document.Has("clusters") || document.Has("current-context")
}

func (o origin) tooLarge() error {
	return o.invalid("the kubeconfig is larger than the limit of %d MiB; cut it down with kubectl config view --minify --flatten", MaxSize>>20)
}

func load(from origin, text []byte) (*file, error) {
	if len(text) > MaxSize {
		return nil, from.tooLarge()
	}
	documents, err := manifest.Documents(text, maxValues)
	if err != nil {
		return nil, from.invalid("the kubeconfig cannot be read, because %v; write it again in full", err)
	}
	var found []manifest.Object
	for _, document := range documents {
		if object, ok := document.(manifest.Object); ok && Is(object) {
			found = append(found, object)
		}
	}
	switch len(found) {
	case 0:
		return nil, from.invalid("the value is not a kubeconfig; write a complete kubeconfig there")
	case 1:
		return decode(from, found[0], text)
	default:
		return nil, from.invalid("the value holds %d kubeconfigs; merge them, or give each a Secret of its own", len(found))
	}
}

func decode(from origin, document manifest.Object, text []byte) (*file, error) {
	if contexts, _ := document["contexts"].([]any); len(contexts) > MaxContexts {
		return nil, from.invalid("the kubeconfig has %d contexts, over the limit of %d; split it up", len(contexts), MaxContexts)
	}
	for _, section := range []string{"clusters", "contexts", "users"} {
		if name, ok := repeatedName(document[section]); ok {
			return nil, from.invalid("two %s are named %s; rename or remove one", section, quote(name))
		}
	}
	// Text may hold several documents, so one is too large only if its content is too.
	tidied, err := json.Marshal(tidy("", document))
	if len(text) > MaxSize && len(tidied) > MaxSize {
		return nil, from.tooLarge()
	}
	var config *clientcmdapi.Config
	if err == nil {
		config, err = clientcmd.Load(tidied)
	}
	if err != nil { // which may quote the input
		return nil, from.invalid("a field of the kubeconfig has the wrong form; run kubectl config view on it to see which")
	}
	return &file{Config: config, origin: from, statesCurrent: document.Has("current-context")}, nil
}

func repeatedName(section any) (string, bool) {
	items, _ := section.([]any)
	seen := make(map[string]bool, len(items))
	for _, item := range items {
		object, _ := item.(manifest.Object)
		name := object.String("name")
		if seen[name] {
			return name, true
		}
		seen[name] = true
	}
	return "", false
}

// tidy returns the value under key as clientcmd wants it. Bad base64 is let
// through, to be the fault of the contexts that use it and not of the whole kubeconfig.
func tidy(key string, value any) any {
	switch value := value.(type) {
	case manifest.Object:
		tidied := make(manifest.Object, len(value))
		for key, item := range value {
			if key != "extensions" && key != "preferences" {
				tidied[key] = tidy(key, item)
			}
		}
		return tidied
	case []any:
		tidied := make([]any, len(value))
		for i, item := range value {
			tidied[i] = tidy("", item)
		}
		return tidied
	case string:
		return tidyScalar(key, strings.TrimSpace(value))
	default:
		return value
	}
}

func tidyScalar(key, value string) any {
	switch key {
	case "certificate-authority-data", "client-certificate-data", "client-key-data":
		return pemBytes([]byte(value))
	case "insecure-skip-tls-verify", "disable-compression", "provideClusterInfo":
		switch lower := strings.ToLower(value); {
		case slices.Contains([]string{"true", "yes", "on"}, lower):
			return true
		case slices.Contains([]string{"false", "no", "off", ""}, lower):
			return false
		}
	}
	return value
}
