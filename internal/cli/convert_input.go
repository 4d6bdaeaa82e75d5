package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/format/manifest"
)

const (
	maxInputSize   = 32 << 20
	maxInputValues = 2_000_000
)

// input is one -f, parsed.
type input struct {
	name    string
	text    []byte
	objects []manifest.Object
	// readFile opens the files that a kubeconfig names. It is nil unless the input is a file of the user's own.
	readFile func(name string) ([]byte, error)
}

func readInput(ctx context.Context, path string, stdin io.Reader) (input, error) {
	in := input{name: path}
	read := func() ([]byte, error) { return readFile(path, maxInputSize) }
	if path == "-" {
		in.name = "standard input"
		read = func() ([]byte, error) { return readAtMost(stdin, maxInputSize) }
	}
	data, err := interruptible(ctx, read)
	if err != nil {
		return in, fmt.Errorf("cannot read %s: %w", in.name, err)
	}

	text := manifest.Text(data)
	in.text = kubeconfig.Unwrap(text)
	// What comes through a pipe or in base64 is likely to be the content of someone else's Secret.
	if path != "-" && isRegular(path) && len(in.text) == len(text) {
		in.readFile = filesBeside(path)
	}
	documents, err := manifest.Documents(in.text, maxInputValues)
	if err != nil {
		return in, fmt.Errorf("cannot read %s, because %w; mend it, or save it again in full", in.name, err)
	}
	if in.objects = manifest.Objects(documents); len(in.objects) == 0 {
		return in, fmt.Errorf("%s holds no kubeconfig and no manifest; check the file, or the command that made it", in.name)
	}
	return in, nil
}

// interruptible gives up on a read from a terminal or a pipe, which cannot be cancelled.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var (
		data []byte
		err  error
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		data, err = read()
	}()
	select {
	case <-done:
		return data, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func filesBeside(path string) func(name string) ([]byte, error) {
	return func(name string) ([]byte, error) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
			return nil, errors.New("it is not a regular file")
		}
		return readFile(name, kubeconfig.MaxSize)
	}
}

// isRegular is false for /dev/stdin and its kin, whatever they are redirected from.
func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/stdin") && !strings.HasPrefix(path, "/dev/fd/")
}

// readFile leaves the path out of its errors: a kubeconfig may hold a key where a path should be.
func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	data, err := readAtMost(file, limit)
	return data, withoutPath(err)
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func readAtMost(reader io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}
