// Package module is the one builder of llmlimit.wasm, for the Makefile, tests
// and the CLI. It must not import the filter's packages, which it only builds.
package module

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/llmlimit/llmlimit"
)

// FileName is the module's name in a release archive and in build/.
const FileName = "llmlimit.wasm"

// Options choose what Build builds. The zero value is the filter as released.
type Options struct {
	// Package is another main package to build, named as for `go build` in the
	// working directory. Only Go's own build cache serves it.
	Package string
	// Uncured leaves the Go runtime as it is. Such a module dies in Envoy
	// before 1.39; it exists so that tests can prove the cure.
	Uncured bool
	// Names keeps the functions' names, so that the stack of a trap can be read. The code is the same.
	Names bool
	// Building, if set, is called before a build starts, as one takes seconds.
	Building func()
}

// Bytes returns the filter: the llmlimit.wasm beside the running program if
// there is one, and otherwise a build of the source that the program carries.
func Bytes(ctx context.Context) ([]byte, error) { return Find(ctx, nil) }

// Find is Bytes with a function to call if a build turns out to be needed.
func Find(ctx context.Context, building func()) ([]byte, error) {
	if path := Beside(); path != "" {
		return os.ReadFile(path)
	}
	return Build(ctx, Options{Building: building})
}

// Beside returns the path of the llmlimit.wasm beside the running program, or "" if there is none.
func Beside() string {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return ""
	}
	path := filepath.Join(filepath.Dir(program), FileName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

// Build builds a module with the installed Go toolchain. Equal sources and
// toolchains give equal bytes. The filter is cached on disk by content, and any
// number of processes may build at once.
func Build(ctx context.Context, o Options) ([]byte, error) {
	if o.Package != "" {
		return compile(ctx, "", o.Package, o)
	}
	key, err := cacheKey(llmlimit.Source, o)
	if err != nil {
		return nil, err
	}
	if wasm := readCached(key); wasm != nil {
		return wasm, nil
	}
	wasm, err := compileSource(ctx, llmlimit.Source, o)
	if err != nil {
		return nil, err
	}
	writeCached(key, wasm)
	return wasm, nil
}

func compileSource(ctx context.Context, source fs.FS, o Options) ([]byte, error) {
	dir, err := os.MkdirTemp("", "llmlimit-source-")
	if err != nil {
		return nil, err
	}
	defer removeAll(dir)
	if err := os.CopyFS(dir, source); err != nil {
		return nil, fmt.Errorf("unpack the filter's source: %w", err)
	}
	return compile(ctx, dir, "./plugin", o)
}

// cacheKey names a build by its source and recipe. This program's Go version
// stands in for the toolchain's, so that a cached module needs no go command.
func cacheKey(source fs.FS, o Options) (string, error) {
	digest, err := sourceDigest(source)
	sum := sha256.Sum256(fmt.Appendln(nil, digest, runtime.Version(), buildFlags(), buildEnv, patches, o.Uncured, o.Names))
	return hex.EncodeToString(sum[:16]), err
}

// removeAll clears a scratch directory; failing to is no reason to fail a build.
func removeAll(dir string) { _ = os.RemoveAll(dir) }
