package edge

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// parallelism is the default of -parallel. The tests mostly wait, so it can exceed the number of cores.
const parallelism = "6"

// These are shared by all tests. Do not stop or recreate the clusters.
var (
	// hub is the upstream cluster. It has the EdgeSyncConfig CRD, but no operator.
	hub *testbed.Cluster
	// sharedEdge is the edge of most tests. Like the hub, it has a controller manager and serves PolicyReports.
	sharedEdge *testbed.Cluster
	// minimalEdge is a second edge, with no controller manager and no PolicyReport CRD.
	minimalEdge *testbed.Cluster

	binary string
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	code := 1
	// The command line is parsed later, so it can override this default.
	err := errors.Join(flag.Set("test.parallel", parallelism), start(context.Background()))
	if err == nil {
		code = m.Run()
	}
	for _, cluster := range []*testbed.Cluster{hub, sharedEdge, minimalEdge} {
		if cluster != nil {
			err = errors.Join(err, cluster.Close())
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		code = 1
	}
	os.Exit(code)
}

func start(ctx context.Context) (err error) {
	if binary, err = programs.Kubeferry(ctx); err != nil {
		return err
	}
	reports := crdManifest("PolicyReport", "policyreports.wgpolicyk8s.io", "v1alpha2")
	var starting errgroup.Group
	starting.Go(func() (err error) {
		if hub, err = testbed.StartCluster(ctx, testbed.Options{Name: "hub", Controllers: true}); err != nil {
			return err
		}
		_, err = hub.Kubectl(ctx, "apply", "-f", "config/crd/kubeferry.dev_edgesyncconfigs.yaml")
		return errors.Join(err, hub.Apply(ctx, reports), hub.WaitForCRDs(ctx))
	})
	starting.Go(func() (err error) {
		if sharedEdge, err = testbed.StartCluster(ctx, testbed.Options{Name: "shop", Controllers: true}); err != nil {
			return err
		}
		return errors.Join(sharedEdge.Apply(ctx, reports), sharedEdge.WaitForCRDs(ctx))
	})
	starting.Go(func() (err error) {
		minimalEdge, err = testbed.StartCluster(ctx, testbed.Options{Name: "depot"})
		return err
	})
	return starting.Wait()
}

// crdManifest returns the manifest of a namespaced kind that takes any field, and has a status subresource.
func crdManifest(kind, name, version string) string {
	plural, group, _ := strings.Cut(name, ".")
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  names: {kind: %s, plural: %s}
  scope: Namespaced
  versions:
    - name: %s
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, name, group, kind, plural, version)
}
