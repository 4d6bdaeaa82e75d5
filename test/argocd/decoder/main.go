// Decoder shows a cluster Secret as Argo CD understands it.
//
// It reads the Secret as JSON on standard input, decodes it with Argo CD's own code, and prints the result as JSON.
// It is a program, not a package, because Argo CD needs older k8s.io modules than kubeferry does.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/argoproj/argo-cd/v2/common"
	"github.com/argoproj/argo-cd/v2/pkg/apis/application/v1alpha1"
	"github.com/argoproj/argo-cd/v2/util/db"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"
)

type decodedSecret struct {
	// Cluster is marshalled by Argo CD's types, so its config is byte for byte what Argo CD would write back.
	Cluster *v1alpha1.Cluster `json:"cluster"`
	// Exec is the command line that Argo CD would run to get a token.
	Exec []string `json:"exec,omitempty"`
	// User is the username that the API server authenticates Argo CD as. It is set only with -dial.
	User string `json:"user,omitempty"`
}

func main() {
	dial := flag.Bool("dial", false, "connect as Argo CD would, and ask the API server who it sees")
	flag.Parse()

	if err := run(os.Stdin, os.Stdout, *dial); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(in io.Reader, out io.Writer, dial bool) error {
	cluster, err := decode(in)
	if err != nil {
		return err
	}
	config, err := cluster.RawRestConfig()
	if err != nil {
		return err
	}
	// client-go refuses some combinations, such as a CA with insecure, only when it makes a client. That sends nothing.
	client, err := authentication.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("making Argo CD's client: %w", err)
	}

	result := decodedSecret{Cluster: cluster, Exec: commandLine(config)}
	if dial {
		if result.User, err = whoAmI(client); err != nil {
			return fmt.Errorf("asking %s: %w", cluster.Server, err)
		}
	}
	return json.NewEncoder(out).Encode(result)
}

func decode(in io.Reader) (*v1alpha1.Cluster, error) {
	var secret corev1.Secret
	if err := json.NewDecoder(in).Decode(&secret); err != nil {
		return nil, fmt.Errorf("reading the Secret: %w", err)
	}
	if secret.Labels[common.LabelKeySecretType] != common.LabelValueSecretTypeCluster {
		return nil, fmt.Errorf("the Secret lacks the label %s=%s", common.LabelKeySecretType, common.LabelValueSecretTypeCluster)
	}
	// Merge stringData into data as the API server would, so that a manifest can be decoded before it is applied.
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}

	// Argo CD drops a field that it does not know, so a misspelt one would go unnoticed.
	strict := json.NewDecoder(bytes.NewReader(secret.Data["config"]))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&v1alpha1.ClusterConfig{}); err != nil {
		return nil, fmt.Errorf("reading the key config: %w", err)
	}
	return db.SecretToCluster(&secret)
}

func commandLine(config *rest.Config) []string {
	if config.ExecProvider == nil {
		return nil
	}
	return append([]string{config.ExecProvider.Command}, config.ExecProvider.Args...)
}

func whoAmI(client authentication.SelfSubjectReviewsGetter) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}
