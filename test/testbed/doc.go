// Package testbed runs real Kubernetes control planes, and the kubeferry binary,
// on loopback and with no containers.
//
// StartCluster, StartHub and Hub.StartOperator return errors, for programs such as the demo. NewCluster, NewHub and
// Hub.NewOperator are for tests: they fail the test on an error, clean up when it ends, and print the logs if it has failed.
//
//	hub := testbed.NewHub(t, testbed.Options{})
//	operator := hub.NewOperator(t, testbed.OperatorOptions{})
//	workload := testbed.NewCluster(t, testbed.Options{})
//
// The context of a Start function only limits the startup. The processes keep running after it is cancelled.
//
// The package does not use envtest, because envtest's processes keep running if the test is killed.
package testbed
