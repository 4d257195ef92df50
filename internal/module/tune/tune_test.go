package tune

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

const programs = 150

// statement returns random code. Its gotos make loops with several entries.
func statement(r *rand.Rand, labels, depth int) string {
	inner := func() string { return statement(r, labels, depth+1) + "; " + statement(r, labels, depth+1) }
	test := fmt.Sprintf("(x>>%d+y)%%%d == 0", r.IntN(40), 2+r.IntN(4))
	switch kind := r.IntN(11 - 3*depth); kind {
	case 0:
		return fmt.Sprintf("x, y = x*6364136223846793005+y, y+%d", r.IntN(1000))
	case 1:
		return "x += disturb(x + y)"
	case 2:
		return fmt.Sprintf("if fuel--; fuel > 0 && %s { goto l%d }", test, r.IntN(labels))
	case 3:
		return "y += cells[x>>20%1000/249]" // now and then out of range
	case 4:
		return "if " + test + " { kept[x%64] = new([]uint64) }"
	case 5, 6:
		return "if " + test + " { " + inner() + " } else { " + inner() + " }"
	case 7, 8:
		return "for i := range x % 4 { y += i; " + inner() + "; if " + test + " { " + []string{"break", "continue"}[kind-7] + " }; y++ }"
	case 9:
		return "switch x >> 7 % 9 { case 0, 3: " + inner() + "; fallthrough; case 1: " + inner() + "; case 5: return x - y }"
	}
	return "defer func(z uint64) { result += disturb(z) }(x)"
}

func randomSource(r *rand.Rand) []byte {
	source := bytes.NewBufferString("package main\nvar programs = []func(uint64) uint64{\n")
	for range programs {
		source.WriteString("func(x uint64) (result uint64) {\ny, fuel := uint64(1), 40\ndefer func() { if recover() != nil { result += 99 } }()\n")
		labels := 1 + r.IntN(6)
		for label := range labels {
			fmt.Fprintf(source, "l%d:\n%s\n%s\n", label, statement(r, labels, 0), statement(r, labels, 0))
		}
		for label := range labels {
			fmt.Fprintf(source, "if fuel--; fuel > 0 && x>>%d&3 == 0 { x = x*31 + 7; goto l%d }\n", r.IntN(20), label)
		}
		source.WriteString("return x + y\n},\n")
	}
	return append(source.Bytes(), "}\n"...)
}

func buildGuest(t *testing.T, generated []byte) []byte {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "programs.go"), generated, 0o600); err != nil {
		t.Fatal(err)
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-o", "guest.wasm", "guest.go", "programs.go")
	build.Dir, build.Env = dir, append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOFLAGS=-trimpath")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	wasm, err := os.ReadFile(filepath.Join(dir, "guest.wasm"))
	if err != nil {
		t.Fatal(err)
	}
	return wasm
}

func output(t *testing.T, wasm []byte) string {
	t.Helper()
	runtime := wazero.NewRuntime(t.Context())
	defer runtime.Close(t.Context())
	wasi_snapshot_preview1.MustInstantiate(t.Context(), runtime)
	var out strings.Builder
	if _, err := runtime.InstantiateWithConfig(t.Context(), wasm, wazero.NewModuleConfig().WithStdout(&out).WithStderr(&out)); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	return out.String()
}

func TestTunedProgramsGiveTheSameResults(t *testing.T) {
	wasm := buildGuest(t, randomSource(rand.New(rand.NewPCG(1, 2))))
	tuned, err := Module(wasm)
	straight, changed := tuned.Wasm, tuned.Changed
	if err != nil || changed < 1000 || len(straight) >= len(wasm) {
		t.Fatalf("%d functions changed, and %d bytes became %d (%v)", changed, len(wasm), len(straight), err)
	}
	want := output(t, wasm)
	if got := output(t, straight); got != want || strings.Count(want, "\n") != programs {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if again, _ := Module(straight); again.Changed != 0 || !bytes.Equal(again.Wasm, straight) {
		t.Errorf("%d functions of another form were changed", again.Changed)
	}
	if _, err := Module(wasm[:len(wasm)/2]); err == nil {
		t.Error("half a module was accepted")
	}
}
