package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// commonRights are asked for one by one where a credential's rights cannot be listed. A credential that
// is of use to Argo CD or to replication is very likely to have one of them.
var commonRights = []authorizationv1.ResourceAttributes{
	{Verb: "list", Resource: "pods"},
	{Verb: "list", Resource: "configmaps"},
	{Verb: "create", Resource: "secrets"},
}

// probeRights checks that a credential that cannot read kube-system has some rights in a namespace.
func (c *Connection) probeRights(ctx context.Context, namespace string) Health {
	rules := authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	health := c.review(ctx, "selfsubjectrulesreviews", &rules)
	if health.Err != nil || slices.ContainsFunc(rules.Status.ResourceRules, grantsMoreThanDefault) {
		return health
	}
	// A webhook authorizer, as on EKS and GKE, cannot list what it allows.
	if rules.Status.Incomplete {
		for _, right := range commonRights {
			right.Namespace = namespace
			access := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
			// An authorizer that failed has not said no.
			if health = c.review(ctx, "selfsubjectaccessreviews", &access); health.Err != nil || access.Status.Allowed || access.Status.EvaluationError != "" {
				return health
			}
		}
	}
	// The credential may have rights in a namespace that was not checked, so callers still get the connection.
	return Health{Probed: true, authenticated: true, Rejected: true, Err: fmt.Errorf(
		"the credential is recognised, but has no rights in namespace %s or cluster-wide; bind a role to it, or list its namespaces in the registration", namespace)}
}

// review creates a review and fills in its status. The result has no Err if the server has answered it.
func (c *Connection) review(ctx context.Context, resource string, review runtime.Object) Health {
	body, err := json.Marshal(review)
	if err != nil {
		return Health{Probed: true, Err: err}
	}
	reply, err := c.request(ctx, http.MethodPost, "/apis/authorization.k8s.io/v1/"+resource, body, func(d *json.Decoder) error { return d.Decode(review) })
	switch {
	case err != nil:
		return Health{Probed: true, Err: err}
	case reply.code != http.StatusCreated:
		return healthFromFailure(reply)
	}
	return Health{Probed: true, authenticated: true}
}

// grantsMoreThanDefault reports whether a rule allows more than every authenticated user may do.
func grantsMoreThanDefault(rule authorizationv1.ResourceRule) bool {
	return slices.ContainsFunc(rule.Resources, func(resource string) bool {
		return !strings.HasPrefix(resource, "selfsubject") && resource != "clustertrustbundles"
	})
}
