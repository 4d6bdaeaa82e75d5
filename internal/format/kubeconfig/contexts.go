package kubeconfig

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/internal/format/manifest"
)

func (f *file) entries(selected func(name string) bool) ([]Entry, error) {
	if err := f.checkSections(); err != nil {
		return nil, err
	}
	all := slices.Sorted(maps.Keys(f.Contexts))
	if selected == nil {
		current, err := f.currentContext(all)
		if err != nil {
			return nil, err
		}
		selected = func(name string) bool { return name == current }
	}
	var entries []Entry
	for _, name := range all {
		if selected(name) {
			entries = append(entries, f.entry(name))
		}
	}
	if len(entries) == 0 {
		return nil, f.origin.noContextChosen(all)
	}
	return entries, nil
}

// lacksServers reports whether there are clusters, and none has an address yet.
func (f *file) lacksServers() bool {
	for _, cluster := range f.Clusters {
		if !isBlank([]byte(cluster.Server)) {
			return false
		}
	}
	return len(f.Clusters) > 0 && len(f.AuthInfos) > 0
}

// checkSections refuses a kubeconfig that lacks a section. Otherwise the contexts that a truncated kubeconfig has lost
// would count as removed, and their clusters would be deregistered.
func (f *file) checkSections() error {
	namesUser := false
	for _, context := range f.Contexts {
		namesUser = namesUser || context.AuthInfo != ""
	}
	switch {
	case len(f.Clusters)+len(f.Contexts)+len(f.AuthInfos) == 0 && f.hasCurrentContext && f.CurrentContext == "":
		return f.origin.pending()
	case len(f.Clusters) == 0:
		return f.origin.missingSection("clusters")
	case len(f.Contexts) == 0:
		return f.origin.missingSection("contexts")
	case len(f.AuthInfos) == 0 && namesUser:
		return f.origin.missingSection("users")
	}
	return nil
}

// currentContext returns the name of the current context. If current-context is empty and there is one context, it
// returns that one. A missing key is an error, because the kubeconfig may be incomplete.
func (f *file) currentContext(all []string) (string, error) {
	name := f.CurrentContext
	switch {
	case name == "" && f.hasCurrentContext && len(all) == 1:
		return all[0], nil
	case name == "":
		return "", f.origin.invalid("there is no current-context; add one, or set spec.source.contexts to pick from %s", quoteAll(all))
	case f.Contexts[name] == nil:
		return "", f.origin.invalid("the current-context %s does not exist; fix it, or set spec.source.contexts to pick from %s", quote(name), quoteAll(all))
	}
	return name, nil
}

func (f *file) entry(name string) Entry {
	context := f.Contexts[name]
	e := Entry{Context: name, Namespace: context.Namespace, origin: f.origin, cluster: context.Cluster, user: context.AuthInfo}
	if cluster := f.Clusters[context.Cluster]; cluster != nil {
		e = e.WithServer(cluster.Server)
		e.TLSServerName, e.ProxyURL, e.Insecure = cluster.TLSServerName, cluster.ProxyURL, cluster.InsecureSkipTLSVerify
		e.CA, e.endpointErr = f.dataOrFile("certificate-authority", cluster.CertificateAuthority, cluster.CertificateAuthorityData)
	} else {
		e.endpointErr = f.origin.invalid("context %s uses the cluster %s, which is missing; write the kubeconfig again in full", quote(name), quote(context.Cluster))
	}
	if user := f.AuthInfos[context.AuthInfo]; user != nil {
		e.Cloud, e.interactive, e.identityErr = cloudLogin(user), isInteractiveLogin(user), e.rejectImpersonation(user)
		e.Credential, e.credentialErr = f.credential(user)
		e.credentialErr = cmp.Or(e.identityErr, e.rejectPlugins(user), e.credentialErr)
	} else if context.AuthInfo != "" {
		e.identityErr = f.origin.invalid("context %s uses the user %s, which is missing; write the kubeconfig again in full", quote(name), quote(context.AuthInfo))
		e.credentialErr = e.identityErr
	}
	return e
}

func (f *file) credential(user *clientcmdapi.AuthInfo) (Credential, error) {
	cert, certErr := f.dataOrFile("client-certificate", user.ClientCertificate, user.ClientCertificateData)
	key, keyErr := f.dataOrFile("client-key", user.ClientKey, user.ClientKeyData)
	token, tokenErr := f.dataOrFile("tokenFile", user.TokenFile, []byte(user.Token))
	credential := Credential{Token: string(bytes.TrimSpace(token)), Username: user.Username, Password: user.Password, Cert: cert, Key: key}
	return credential, cmp.Or(certErr, keyErr, tokenErr)
}

// dataOrFile returns data or, if the kubeconfig gives a path in field, the content of that file.
func (f *file) dataOrFile(field, path string, data []byte) ([]byte, error) {
	switch {
	case path == "" && len(data) == 0:
		return nil, nil
	case path == "":
		return data, nil
	case f.readFile == nil && field == "tokenFile":
		return nil, f.origin.unsafe("tokenFile names a file, which is never opened; put the token itself in the kubeconfig")
	case f.readFile == nil:
		return nil, f.origin.unsafe("%[1]s names a file, which is never opened; use %[1]s-data, as kubectl config view --flatten does", field)
	}
	content, err := f.readFile(path)
	if err != nil {
		return nil, f.origin.invalid("the file that %s names cannot be read: %v; fix the path", field, err)
	}
	if field == "tokenFile" {
		return manifest.Text(content), nil
	}
	return normalizePEM(content), nil
}
