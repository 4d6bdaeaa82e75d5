// Command example lists the pods that each mounted import sees in its own namespace.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"kubeferry.dev/kubeferry/pkg/imports"
)

func main() {
	root := flag.String("root", imports.DefaultRoot, "the folder that holds the imports")
	flag.Parse()
	if err := run(imports.Dir(*root)); err != nil {
		log.Fatal(err)
	}
}

func run(dir imports.Dir) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	names, err := dir.Names()
	if err == nil && len(names) == 0 {
		return fmt.Errorf("no import is mounted in %s", dir)
	}
	for _, name := range names {
		err = errors.Join(err, listPods(ctx, dir, name))
	}
	return err
}

func listPods(ctx context.Context, dir imports.Dir, name string) error {
	account, err := dir.Load(name)
	if err != nil {
		return err
	}
	client, err := corev1client.NewForConfig(account.Config)
	if err != nil {
		return err
	}
	pods, err := client.Pods(account.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("import %s: %w", name, err)
	}
	for _, pod := range pods.Items {
		fmt.Printf("%s\t%s/%s\n", name, pod.Namespace, pod.Name)
	}
	return nil
}
