package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/explain"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// terminal is a user who runs the built binary against a scene's hub.
type terminal struct {
	*scene
	kubeconfig string
}

// printed is what came of one command.
type printed struct {
	stdout, stderr string
	code           int
}

// admin returns a terminal with all rights, once the operator has published its settings.
func (s *scene) admin() terminal {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		_, err := settings.Read(s.t.Context(), s.hub.Client, testbed.OperatorNamespace)
		assert.NoError(c, err)
	})
	return terminal{s, s.hub.KubeconfigPath()}
}

// reader returns a terminal that may read the given resources in the scene's home, and nothing else.
func (s *scene) reader(resources ...string) terminal {
	s.t.Helper()
	name := uniqueName("reader")
	s.create(
		&corev1.ServiceAccount{ObjectMeta: named(s.home, name)},
		&rbacv1.Role{ObjectMeta: named(s.home, name), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"", v1alpha1.Group}, Resources: resources, Verbs: []string{"get", "list"}},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: named(s.home, name), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.home, Name: name}},
		},
	)
	config, err := s.hub.AccountKubeconfig(s.t.Context(), s.home, name)
	require.NoError(s.t, err)
	user := terminal{s, filepath.Join(s.t.TempDir(), "kubeconfig")}
	require.NoError(s.t, os.WriteFile(user.kubeconfig, config, 0o600))
	s.eventually(func(c *assert.CollectT) {
		_, err := s.hub.Kubectl(s.t.Context(), "--kubeconfig", user.kubeconfig, "-n", s.home, "get", resources[0])
		assert.NoError(c, err)
	})
	return user
}

// execute runs a program, and checks that it prints no secret.
func (u terminal) execute(program string, env []string, args ...string) printed {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(u.t.Context(), program, args...)
	cmd.Env = append([]string{"KUBECONFIG=" + u.kubeconfig, "HOME=" + u.t.TempDir()}, env...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		require.ErrorAs(u.t, err, new(*exec.ExitError))
	}
	assertNoSecretIn(u.t, "the output of "+strings.Join(args, " "), stdout.String()+stderr.String())
	return printed{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (u terminal) binary() string {
	u.t.Helper()
	path, err := programs.Kubeferry(u.t.Context())
	require.NoError(u.t, err)
	return path
}

// succeeds runs kubeferry, which must exit 0.
func (u terminal) succeeds(args ...string) printed {
	u.t.Helper()
	result := u.execute(u.binary(), nil, args...)
	require.Zero(u.t, result.code, result.stderr)
	return result
}

// fails runs kubeferry, which must print nothing but an error, and returns that.
func (u terminal) fails(args ...string) string {
	u.t.Helper()
	result := u.execute(u.binary(), nil, args...)
	assert.Equal(u.t, 1, result.code)
	assert.Empty(u.t, result.stdout)
	return result.stderr
}

func (u terminal) status(args ...string) (status explain.Status) {
	u.t.Helper()
	require.NoError(u.t, json.Unmarshal([]byte(u.succeeds(append([]string{"status", "-o", "json"}, args...)...).stdout), &status))
	return status
}

func (u terminal) explain(args ...string) (e explain.Explanation) {
	u.t.Helper()
	require.NoError(u.t, json.Unmarshal([]byte(u.succeeds(append([]string{"explain", "-o", "json"}, args...)...).stdout), &e))
	return e
}

// answers returns what explain says of an object for one rule.
func (u terminal) answers(rule, secret client.Object, flags ...string) (answers []explain.Answer) {
	u.t.Helper()
	for _, a := range u.explain(append(flags, keyOf(secret))...).Answers {
		if a.Rule != nil && a.Rule.Path() == keyOf(rule) {
			answers = append(answers, a)
		}
	}
	return answers
}

// assertAnswer checks that a rule has one answer, with this reason, a cause that mentions subject, and a remedy.
func (u terminal) assertAnswer(rule, secret client.Object, reason v1alpha1.Reason, subject string, flags ...string) explain.Answer {
	u.t.Helper()
	answers := u.answers(rule, secret, flags...)
	require.Len(u.t, answers, 1)
	assert.Equal(u.t, reason, answers[0].Reason, answers[0].Message)
	assertExplains(u.t, answers[0].Message, subject)
	return answers[0]
}
