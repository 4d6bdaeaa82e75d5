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

// input is the parsed content of one --filename.
type input struct {
	name    string
	text    []byte
	objects []manifest.Object
	// readFile reads the files that a kubeconfig names. It is nil unless the input is trusted to name local files.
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
	// Input from a pipe or in base64 is likely to come from someone else's Secret, so it may not name local files.
	if path != "-" && isRegular(path) && len(in.text) == len(text) {
		in.readFile = relativeFileReader(path)
	}
	documents, err := manifest.Documents(in.text, maxInputValues)
	if err != nil {
		return in, fmt.Errorf("cannot read %s, because %w; fix it, or save it again in full", in.name, err)
	}
	if in.objects = manifest.Objects(documents); len(in.objects) == 0 {
		return in, fmt.Errorf("%s holds no kubeconfig and no manifest; check the file, or the command that made it", in.name)
	}
	return in, nil
}

// interruptible calls read, and returns early if ctx is cancelled. A read from a terminal or pipe can block forever.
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

// relativeFileReader returns a function that reads files, resolving relative names against the directory of path.
func relativeFileReader(path string) func(name string) ([]byte, error) {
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

// isRegular reports whether path is a regular file. /dev/stdin and /dev/fd/* never count, even if redirected from one.
func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/stdin") && !strings.HasPrefix(path, "/dev/fd/")
}

// readFile omits the path from its errors, because a kubeconfig may have a private key where a path should be.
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
