package eval_test

import (
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

const (
	frozenPlan  = "testdata/version1.plan"
	frozenInput = `{"list": [1, 2, 3], "name": "first"}`
)

// Users keep compiled plans in their configurations. If this fails, fix the loader:
// the file must never change.
func TestVersion1StillOpens(t *testing.T) {
	const want = `["long", true, {"even": {"members": {2}}, "odd": {"members": {1, 3}}}, {2: 4}, {"first": 1, "stored": "yes"}, ` +
		`[true, 2.50], "short", {1, 1.5}, {"first": null}, {"a": 1}, true]`
	file := readFile(t, frozenPlan)
	result, err := load(t, file).Eval("result", parse(t, frozenInput), eval.Options{})
	if err != nil || result.Value.String() != want {
		t.Errorf("got %v, %v", result.Value, err)
	}
	used := map[bytecode.Op]bool{}
	for _, f := range decode(t, file).Funcs {
		for _, in := range f.Code {
			used[in.Op] = true
		}
	}
	if len(used) != int(bytecode.Builtin)+1 {
		t.Errorf("the file has only %d of version 1's operations", len(used))
	}
}

func decode(t *testing.T, file []byte) *bytecode.Plan {
	t.Helper()
	plan, err := bytecode.Decode(file)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestLoadSaysWhatIsWrong(t *testing.T) {
	file := readFile(t, frozenPlan)
	newer := slices.Clone(file[:len(file)-crc32.Size])
	newer[4]++
	unknown, looping := decode(t, file), decode(t, file)
	unknown.Builtins[0] = "future.builtin"
	looping.Funcs[0].Code[0] = bytecode.Instruction{Op: bytecode.Jump}
	for want, broken := range map[string][]byte{
		"not a compiled policy":              []byte("package llmlimit.custom\nretry := false"),
		"`llmlimit config`":                  nil,
		"cut short":                          file[:len(file)/2],
		"format 2, newer than this module's": bytecode.Seal(newer),
		`builtin "future.builtin"`:           unknown.Encode(),
		"do not fit together":                looping.Encode(),
	} {
		if _, err := eval.Load(broken); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
	for at := 5; at < len(file); at++ {
		flipped := slices.Clone(file)
		flipped[at] ^= 1 << (at % 8)
		if _, err := eval.Load(flipped); !errors.Is(err, bytecode.ErrCorrupt) {
			t.Fatalf("with byte %d changed: got the error %v", at, err)
		}
	}
}

// runDamaged gives contents a good checksum. If they then load, they must run to a
// result or an error of the evaluator's own. It reports whether they loaded.
func runDamaged(t *testing.T, contents []byte) bool {
	t.Helper()
	plan, err := eval.Load(bytecode.Seal(slices.Clip(contents)))
	if err != nil {
		return false
	}
	p := plan.Bind("config", eval.Value{})
	for _, trace := range []func(eval.Step){nil, nil, func(eval.Step) {}} {
		result, err := p.Eval("result", parse(t, frozenInput), eval.Options{MaxSteps: 5000, MaxBytes: 1 << 20, Trace: trace})
		if err != nil && strings.Contains(err.Error(), "unexpectedly") {
			t.Fatalf("%v, from %q", err, contents)
		}
		eval.ToJSON(result.Value.Clone())
	}
	return true
}

func TestDamagedPlansAreHarmless(t *testing.T) {
	file, random, loaded := readFile(t, frozenPlan), rand.New(rand.NewPCG(4, 4)), 0
	for range 10_000 {
		contents := slices.Clone(file[:len(file)-crc32.Size])
		for range 1 + random.IntN(3) {
			contents[random.IntN(len(contents))] = byte(random.IntN(32))
		}
		if runDamaged(t, contents) {
			loaded++
		}
	}
	if loaded < 500 {
		t.Errorf("only %d plans got as far as running", loaded)
	}
}

func FuzzLoad(f *testing.F) {
	file := readFile(f, frozenPlan)
	f.Add(file[:len(file)-crc32.Size])
	f.Fuzz(func(t *testing.T, contents []byte) { runDamaged(t, contents) })
}
