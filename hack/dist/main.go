// Dist writes the files of a release to dist/, replacing its contents. `make dist` runs it.
//
//	dist -version=VERSION -image=IMAGE [-static=false] OS/ARCH...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"kubeferry.dev/kubeferry/test/testbed/programs"
)

var (
	// A version goes into file names, an image's tag and a label.
	versionPattern  = regexp.MustCompile(`^[[:alnum:]]([\w.-]{0,61}[[:alnum:]])?$`)
	imagePattern    = regexp.MustCompile(`^[[:alnum:]][\w.:/@-]*\w$`)
	platformPattern = regexp.MustCompile(`^[a-z0-9]+/[a-z0-9]+$`)
)

func main() {
	var r release
	flag.StringVar(&r.version, "version", "", "the version that the binaries report")
	flag.StringVar(&r.image, "image", "", "the image that the chart and install.yaml name")
	flag.BoolVar(&r.static, "static", true, "build without cgo and without this machine's paths")
	flag.Parse()
	r.platforms = flag.Args()

	if err := run(r); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(r release) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	if err := r.check(); err != nil {
		return err
	}
	root, err := programs.Root()
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	return r.write(ctx)
}

func (r release) check() error {
	var faults []error
	if !versionPattern.MatchString(r.version) {
		faults = append(faults, fmt.Errorf("VERSION %q cannot be an image's tag and a label; use one such as v1.2.3", r.version))
	}
	if !imagePattern.MatchString(r.image) {
		faults = append(faults, fmt.Errorf("IMAGE %q is not of the form repository:tag or repository@digest", r.image))
	}
	for _, platform := range r.platforms {
		if !platformPattern.MatchString(platform) {
			faults = append(faults, fmt.Errorf("PLATFORMS has %q; list pairs such as linux/amd64, with spaces between them", platform))
		}
	}
	return errors.Join(faults...)
}
