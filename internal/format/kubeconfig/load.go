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
	// MaxSize is the size limit of a kubeconfig, in bytes.
	MaxSize = 1 << 20
	// MaxContexts is the limit on the number of contexts in a kubeconfig.
	MaxContexts = 1000

	maxValues = 200 * MaxContexts
)

// file is a parsed kubeconfig.
type file struct {
	*clientcmdapi.Config
	origin origin
	// hasCurrentContext is true if the current-context key is present, even with an empty value.
	hasCurrentContext bool
	// readFile is nil unless the kubeconfig is trusted to name local files.
	readFile func(name string) ([]byte, error)
}

// Document is a kubeconfig that did not come from a Secret.
type Document struct {
	// Name identifies the input in error messages.
	Name string
	// Content is the parsed kubeconfig, and Text the input that it was parsed from.
	Content manifest.Object
	Text    []byte
	// ReadFile, if set, reads the files that a selected context names. Leave it nil for an untrusted kubeconfig.
	ReadFile func(name string) ([]byte, error)
}

// Entries returns an Entry for each selected context, as [Find] does for a Secret.
func (d Document) Entries(contexts func(name string) bool) ([]Entry, error) {
	file, err := decode(origin(d.Name), d.Content, d.Text)
	if err != nil {
		return nil, err
	}
	file.readFile = d.ReadFile
	return file.entries(contexts)
}

// Is reports whether a parsed document is a kubeconfig, even an incomplete one.
func Is(document manifest.Object) bool {
	if kind := document.String("kind"); kind != "" {
		return kind == "Config" && !strings.Contains(document.String("apiVersion"), "/")
	}
	return document.Has("clusters") || document.Has("current-context")
}

func (o origin) tooLarge() error {
	return o.invalid("the kubeconfig is larger than the limit of %d MiB; reduce it with kubectl config view --minify --flatten", MaxSize>>20)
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
		return nil, from.invalid("the value holds %d kubeconfigs; merge them, or put each in its own Secret", len(found))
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
	// The text may hold several documents, so it can exceed the limit although this document does not.
	normalized, err := json.Marshal(normalize("", document))
	if len(text) > MaxSize && len(normalized) > MaxSize {
		return nil, from.tooLarge()
	}
	var config *clientcmdapi.Config
	if err == nil {
		config, err = clientcmd.Load(normalized)
	}
	if err != nil { // The error is not passed on, because it may quote a credential.
		return nil, from.invalid("a field of the kubeconfig has the wrong form; run kubectl config view on it to see which")
	}
	return &file{Config: config, origin: from, hasCurrentContext: document.Has("current-context")}, nil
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

// normalize converts the value of key to the type that clientcmd expects. Invalid base64 is not an error here, so that
// it fails only the contexts that use it.
func normalize(key string, value any) any {
	switch value := value.(type) {
	case manifest.Object:
		normalized := make(manifest.Object, len(value))
		for key, item := range value {
			if key != "extensions" && key != "preferences" {
				normalized[key] = normalize(key, item)
			}
		}
		return normalized
	case []any:
		normalized := make([]any, len(value))
		for i, item := range value {
			normalized[i] = normalize("", item)
		}
		return normalized
	case string:
		return normalizeScalar(key, strings.TrimSpace(value))
	default:
		return value
	}
}

func normalizeScalar(key, value string) any {
	switch key {
	case "certificate-authority-data", "client-certificate-data", "client-key-data":
		return normalizePEM([]byte(value))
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
