package testbed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: [` + adminUser + `, "system:apiserver"]}
  - {level: Metadata, verbs: [watch], omitStages: [ResponseComplete]}
  - {level: Metadata, omitStages: [ResponseStarted]}
`

// Request is one request for a resource that the API server has answered.
type Request struct {
	// Verb is the RBAC verb, such as list or patch.
	Verb        string
	Group       string
	Resource    string
	Subresource string
	Namespace   string
	Name        string
	// Code is the HTTP status of the answer.
	Code int
	// NamespaceTerminating is true if the request was refused only because its namespace is being deleted.
	NamespaceTerminating bool
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s: %d", r.Verb, path.Join(r.Resource, r.Subresource), path.Join(r.Namespace, r.Name), r.Code)
}

// Requests is a list of requests, oldest first.
type Requests []Request

// Where keeps the requests that satisfy keep.
func (rs Requests) Where(keep func(Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r Request) bool { return !keep(r) })
}

// For keeps the requests for one resource, such as "secrets", and its subresources.
func (rs Requests) For(resource string) Requests {
	return rs.Where(func(r Request) bool { return r.Resource == resource })
}

// Reads keeps gets and lists, but not watches.
func (rs Requests) Reads() Requests { return rs.withVerb("get", "list") }

// Writes keeps every attempt to change something, successful or not.
func (rs Requests) Writes() Requests {
	return rs.withVerb("create", "update", "patch", "delete", "deletecollection")
}

// Forbidden keeps the requests that RBAC or admission refused, except those refused for a terminating namespace.
func (rs Requests) Forbidden() Requests {
	return rs.Where(func(r Request) bool { return r.Code == http.StatusForbidden && !r.NamespaceTerminating })
}

func (rs Requests) withVerb(verbs ...string) Requests {
	return rs.Where(func(r Request) bool { return slices.Contains(verbs, r.Verb) })
}

// RequestsBy returns the requests of a user, such as TokenUser, from the audit log. The list only grows, even across
// Recreate, so later[len(earlier):] holds the requests made between two calls. A request appears shortly after its response.
// A watch appears when it opens.
func (c *Cluster) RequestsBy(user string) (Requests, error) {
	log, err := os.ReadFile(c.path(auditLogFile))
	if err != nil {
		return nil, fmt.Errorf("reading the audit log, which Options.NoAudit turns off: %w", err)
	}
	var requests Requests
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // still being written
		}
		var event struct {
			Verb           string
			User           struct{ Username string }
			ObjectRef      *struct{ APIGroup, Resource, Subresource, Namespace, Name string }
			ResponseStatus metav1.Status
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if object := event.ObjectRef; object != nil && event.User.Username == user {
			requests = append(requests, Request{
				Verb:                 event.Verb,
				Group:                object.APIGroup,
				Resource:             object.Resource,
				Subresource:          object.Subresource,
				Namespace:            object.Namespace,
				Name:                 object.Name,
				Code:                 int(event.ResponseStatus.Code),
				NamespaceTerminating: apierrors.HasStatusCause(&apierrors.StatusError{ErrStatus: event.ResponseStatus}, corev1.NamespaceTerminatingCause),
			})
		}
	}
	return requests, nil
}
