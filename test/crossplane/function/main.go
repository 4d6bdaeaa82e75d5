// Command function is a Crossplane composition function for tests. It needs no image, and
// accepts the part of function-go-templating's input that the samples and the tests use.
package main

import (
	"context"
	"crypto/tls"
	"flag"
	"log"
	"net"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

func main() {
	address := flag.String("address", "127.0.0.1:9443", "the address to listen on")
	certFile := flag.String("cert", "", "the file of the server's certificate")
	keyFile := flag.String("key", "", "the file of the server's private key")
	flag.Parse()
	if err := serve(*address, *certFile, *keyFile); err != nil {
		log.Fatal(err)
	}
}

func serve(address, certFile, keyFile string) error {
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&certificate)))
	fnv1.RegisterFunctionRunnerServiceServer(server, function{})
	return server.Serve(listener)
}
