// Package testbed runs real Kubernetes control planes, and the kubeferry binary,
// on loopback and with no containers.
//
// StartCluster, StartHub and Hub.StartOperator return errors, for programs such
// as the demo. NewCluster, NewHub and Hub.NewOperator do the same for a test:
// they fail it, clean up after it, and show the logs if it has failed.
//
//	hub := testbed.NewHub(t, testbed.Options{})
//	operator := hub.NewOperator(t, testbed.OperatorOptions{})
//	workload := testbed.NewCluster(t, testbed.Options{})
//
// A context given to a Start function bounds the start, not the life of what is started.
//
// The control plane is not envtest's, whose processes would outlive a killed test.
package testbed
