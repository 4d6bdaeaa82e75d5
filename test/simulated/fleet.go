// Package simulated imitates many Kubernetes API servers in one process, for benchmarks of more clusters than one machine can run.
//
// Each has its own loopback port and its own kube-system UID, and speaks TLS, HTTP/2 and protobuf as a real one does. It serves
// only what the operator asks of a cluster that it probes and copies Secrets to: get, list, watch, create and update. It has
// no authentication, admission, defaults, paging or deletion, so behaviour that depends on those needs a real API server.
package simulated

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"time"

	"k8s.io/client-go/rest"

	"kubeferry.dev/kubeferry/test/pki"
)

// Fleet is a set of running clusters.
type Fleet struct {
	// CA has signed the certificate of every cluster.
	CA       *pki.CA
	Clusters []*Cluster

	servers []*http.Server
}

// Start starts clusters that have the namespaces default and kube-system, and nothing else. The caller closes the fleet.
func Start(ctx context.Context, clusters int) (*Fleet, error) {
	f := &Fleet{CA: pki.NewCA("simulated")}
	pair := f.CA.Server("127.0.0.1")
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, err
	}
	for range clusters {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			f.Close()
			return nil, err
		}
		cluster := newCluster("https://" + listener.Addr().String())
		server := &http.Server{
			Handler: cluster.handler(), ReadHeaderTimeout: time.Minute,
			// A client that has a certificate must use it, which is part of what a connection costs.
			TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12},
			ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		}
		go func() { _ = server.ServeTLS(listener, "", "") }()
		f.Clusters, f.servers = append(f.Clusters, cluster), append(f.servers, server)
	}
	return f, nil
}

// Config returns a client's configuration for one of the clusters.
func (f *Fleet) Config(cluster *Cluster) *rest.Config {
	return &rest.Config{Host: cluster.Server, TLSClientConfig: rest.TLSClientConfig{CAData: f.CA.Cert}, QPS: -1}
}

// Close stops every cluster, and ends its connections.
func (f *Fleet) Close() {
	for _, server := range f.servers {
		_ = server.Close()
	}
}
