package crossplane

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// functionNames are the names under which a Composition can call the function.
var functionNames = []string{"function-go-templating", "function-auto-ready"}

// functionRevision is paused, so that Crossplane pulls no image. Crossplane calls the endpoint in its status.
const functionRevision = `
apiVersion: pkg.crossplane.io/v1
kind: FunctionRevision
metadata:
  name: %[1]s
  labels: {pkg.crossplane.io/package: %[1]s}
  annotations: {crossplane.io/paused: "true"}
spec: {desiredState: Active, image: "127.0.0.1:1/function:v1", revision: 1}
`

func (i *installation) startFunction() {
	port, err := process.FreePort()
	require.NoError(i.t, err)
	address, server := process.Address(port), i.ca.Server("127.0.0.1")
	i.start(process.Spec{
		Path: i.buildFunction(),
		Args: []string{"-address=" + address, "-cert=" + i.write("function.crt", server.Cert), "-key=" + i.write("function.key", server.Key)},
	}, port)

	for _, name := range functionNames {
		require.NoError(i.t, i.hub.Apply(i.t.Context(), fmt.Sprintf(functionRevision, name)))
		_, err := i.hub.Kubectl(i.t.Context(), "patch", "functionrevision", name, "--subresource=status", "--type=merge",
			fmt.Sprintf(`--patch={"status": {"endpoint": %q, "capabilities": ["composition"]}}`, address))
		require.NoError(i.t, err)
	}
}

// buildFunction brings bin/crossplane-function up to date with test/crossplane/function, and returns its path.
func (i *installation) buildFunction() string {
	root, err := programs.Root()
	require.NoError(i.t, err)
	path := filepath.Join(root, "bin", "crossplane-function")
	build := exec.CommandContext(i.t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./function")
	build.Dir, build.Env = filepath.Join(root, "test", "crossplane"), append(os.Environ(), "GOWORK=off")
	out, err := build.CombinedOutput()
	require.NoError(i.t, err, "%s: %s", build, out)
	return path
}
