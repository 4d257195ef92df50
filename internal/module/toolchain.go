package module

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/llmlimit/llmlimit/internal/module/tune"
)

// buildFlags keeps the functions' names, which tune reads.
func buildFlags() []string {
	return []string{"-buildmode=c-shared", "-trimpath", "-ldflags=-w -buildid= -X " + versionVariable + "=" + Version()}
}

// buildEnv overrides whatever in the caller's environment would change the
// output. GOFLAGS is not empty, since that would defer to `go env -w`.
var buildEnv = []string{"GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-buildvcs=false"}

// toolchain is what `go env` says after any switch that go.mod asks for.
type toolchain struct{ GOROOT, GOMODCACHE, GOVERSION string }

// compile builds pkg, as named in dir.
func compile(ctx context.Context, dir, pkg string, o Options) ([]byte, error) {
	tools, err := findToolchain(ctx, dir)
	if err != nil {
		return nil, err
	}
	if o.Building != nil {
		o.Building()
	}
	scratch, err := os.MkdirTemp("", "llmlimit-build-")
	if err != nil {
		return nil, err
	}
	defer removeAll(scratch)

	output := filepath.Join(scratch, FileName)
	args := slices.Concat([]string{"build", "-o", output}, buildFlags())
	if !o.Uncured {
		if err := tools.leaveModuleCache(scratch); err != nil {
			return nil, err
		}
		overlay, err := tools.writeOverlay(scratch)
		if err != nil {
			return nil, err
		}
		args = append(args, "-overlay", overlay)
	}
	pinned := []string{"GOROOT=" + tools.GOROOT, "GOTOOLCHAIN=local"}
	if _, err := run(ctx, dir, pinned, filepath.Join(tools.GOROOT, "bin", "go"), append(args, pkg)...); err != nil {
		return nil, fmt.Errorf("build %s for wasip1: %w", pkg, err)
	}
	wasm, err := os.ReadFile(output)
	if err != nil {
		return nil, err
	}
	return tools.rewrite(wasm, o.Names)
}

// leastRewritten is a share of a module's code. With Go 1.26, over 99% of the filter's is rewritten.
const leastRewritten = 0.95

// rewrite fails on code that the rewriter does not know. The module would work, so nothing else would show that it is slower.
func (t *toolchain) rewrite(wasm []byte, keepNames bool) ([]byte, error) {
	tuned, err := tune.Module(wasm)
	switch {
	case err != nil:
		return nil, err
	case tuned.Share < leastRewritten:
		return nil, fmt.Errorf("the branch rewriter (internal/module/tune) recognises only %.0f%% of the code that %s wrote, "+
			"so the module would be slow; %s", 100*tuned.Share, t.GOVERSION, useNamedGo)
	case keepNames:
		return append(tuned.Wasm, tuned.Names...), nil
	}
	return tuned.Wasm, nil
}

const useNamedGo = "build with the Go release that go.mod names, by setting GOTOOLCHAIN"

func findToolchain(ctx context.Context, dir string) (toolchain, error) {
	var tools toolchain
	out, err := run(ctx, dir, nil, "go", "env", "-json", "GOROOT", "GOMODCACHE", "GOVERSION")
	if errors.Is(err, exec.ErrNotFound) {
		return tools, fmt.Errorf("cannot build %s, as no go command is on PATH: install Go, or put a built %[1]s beside this program", FileName)
	}
	if err == nil {
		err = json.Unmarshal(out, &tools)
	}
	if err != nil {
		return tools, fmt.Errorf("find the Go toolchain: %w", err)
	}
	return tools, nil
}

// leaveModuleCache gives a downloaded toolchain a second name in scratch,
// because Go refuses to overlay a path beneath the module cache.
func (t *toolchain) leaveModuleCache(scratch string) error {
	if rel, err := filepath.Rel(t.GOMODCACHE, t.GOROOT); err == nil && filepath.IsLocal(rel) {
		link := filepath.Join(scratch, "goroot")
		if err := os.Symlink(t.GOROOT, link); err != nil {
			return fmt.Errorf("the Go toolchain is in the module cache and cannot be linked to; install %s itself: %w", t.GOVERSION, err)
		}
		t.GOROOT = link
	}
	return nil
}

func run(ctx context.Context, dir string, env []string, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = slices.Concat(cmd.Environ(), buildEnv, env)
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
