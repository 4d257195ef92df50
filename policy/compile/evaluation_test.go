package compile

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// The evaluator's behaviour is tested here, where there is a compiler.

// spy is a lazy object that lists what is read of it.
type spy struct {
	members map[string]eval.Value
	reads   []string
	onGet   func()
}

func (s *spy) Get(key string) eval.Value {
	s.reads = append(s.reads, key)
	if s.onGet != nil {
		s.onGet()
	}
	return s.members[key]
}

func (s *spy) Keys() []string {
	s.reads = append(s.reads, "*")
	return append(slices.Sorted(maps.Keys(s.members)), "absent")
}

func TestOnlyWhatIsNeededIsRead(t *testing.T) {
	for rules, want := range map[string][2]string{
		"x := input.a":                                 {"1", "a"},
		"x := [y, y]\ny := input.a":                    {"[1, 1]", "a"},
		"x if input.a\nx if input.b":                   {"true", "a"},
		"x := input.a if true else := input.b":         {"1", "a"},
		`x := object.get(input, "c", 3)`:               {"3", "c"},
		`x := object.filter(input, ["b"])`:             {`{"b": 2}`, "b"},
		"x := f(input)\nf(o) := o.b":                   {"2", "b"},
		"x := [input][0].a":                            {"1", "a"},
		"x := is_object(input)":                        {"true", ""},
		"x := count(input)":                            {"2", "* a b absent"},
		"x := [v | some v in input]":                   {"[1, 2]", "* a b absent"},
		`x := input == {"a": 1, "b": 2}`:               {"true", "* a b absent"},
		"x := y if y := z with input as 5\nz := input": {"5", ""},
	} {
		p := program(t, rules)
		for range 2 { // nothing that read the input may be remembered
			input := &spy{members: map[string]eval.Value{"a": eval.Int(1), "b": eval.Int(2)}}
			x, err := evalX(p, eval.LazyObject(input), eval.Options{})
			if got := [2]string{x.String(), strings.Join(input.reads, " ")}; err != nil || got != want {
				t.Errorf("%s: got %q, %v; want %q", rules, got, err, want)
			}
		}
	}
}

func TestEvalCanBeReentered(t *testing.T) {
	p := program(t, "y := input.n\nx := [y, input.other, y]")
	outer := &spy{members: map[string]eval.Value{"n": eval.Int(1)}}
	outer.onGet = func() {
		outer.members["other"], _ = evalX(p, parse(t, `{"n": 2, "other": 3}`), eval.Options{})
	}
	if x, err := evalX(p, eval.LazyObject(outer), eval.Options{}); err != nil || x.String() != "[1, [2, 3, 2], 1]" {
		t.Errorf("got %v, %v", x, err)
	}
}

func TestTheClockIsReadOnceAndNeverRemembered(t *testing.T) {
	p := program(t, `
now(_) := max([time.now_ns() | some _ in numbers.range(1, 50)])
y := now(1)
x := [y, now(1), now(1)] if input else := 0`)
	var ticks int64
	o := eval.Options{Now: func() time.Time { ticks++; return time.Unix(0, ticks) }}
	for i := 1; i <= 3; i++ {
		result, err := p.Eval(queryEntry, eval.Bool(true), o)
		if want := fmt.Sprintf(`{{"x": [%d, %[1]d, %[1]d]}}`, i); err != nil || !result.ReadClock || result.Value.String() != want {
			t.Errorf("got %+v, %v; want %s", result, err, want)
		}
	}
	if result, err := p.Eval(queryEntry, eval.Bool(false), o); err != nil || result.ReadClock {
		t.Errorf("got %+v, %v; want the clock unread", result, err)
	}
}

func TestWhatIgnoresTheInputIsRemembered(t *testing.T) {
	p := program(t, `
table := {n | some n in numbers.range(1, 1000)}
slow(s) := [substring(s, 1, -1) | some _ in numbers.range(1, 1000)][0]
x := [count(table), slow(input)]`)
	text := []byte("secret")
	for range 2 {
		if _, err := evalX(p, eval.String(unsafe.String(&text[0], len(text))), eval.Options{}); err != nil {
			t.Fatal(err)
		}
	}
	clear(text) // as the host may reuse a header block
	if x, err := evalX(p, eval.String("secret"), eval.Options{MaxSteps: 50}); err != nil || x.String() != `[1000, "ecret"]` {
		t.Errorf("got %v, %v", x, err)
	}
	_, err := evalX(p, eval.String("another"), eval.Options{MaxSteps: 50})
	wantError(t, err, "step budget")
}

func TestCachesAreBounded(t *testing.T) {
	p := program(t, `
f(s) := [upper(s) | some _ in numbers.range(1, 20)][0]
x := [f(input), regex.match(substring(input, 0, 20), "a"), glob.match(input, null, "a")]`)
	before := heapInUse()
	for i := range 6000 {
		if _, err := evalX(p, eval.String(fmt.Sprintf("%-1000d", i)), eval.Options{}); err != nil {
			t.Fatal(err)
		}
	}
	if grown := heapInUse() - before; grown > 4<<20 {
		t.Errorf("the program grew by %d bytes", grown)
	}
	runtime.KeepAlive(p)
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// chain defines v0, and then v1 to vN each from the one before, which step calls V.
func chain(first, step string, n int) string {
	rules := "v0 := " + first + "\n"
	for i := range n {
		rules += fmt.Sprintf("v%d := %s\n", i+1, strings.ReplaceAll(step, "V", fmt.Sprint("v", i)))
	}
	return rules + fmt.Sprintf("last := v%d\n", n)
}

func TestBudgetsStopRunawayPolicies(t *testing.T) {
	// The functions hide their types, which OPA's checker would expand in full.
	const prelude = `
ns := numbers.range(1, 1000)
big := concat("", ["aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa" | some _ in ns])
once(a) := [a]
twice(a) := [a, a]
keyed(a) := {a: 1}
`
	for _, rules := range []string{
		"x if { some a in ns; some b in ns; some c in ns; a + b + c < 0 }",
		"x := [[a, b] | some a in ns; some b in ns]",
		"x := {a * 1000 + b: 1 | some b in ns; some a in ns}",
		"x := numbers.range(1, 1e18)",
		"x := numbers.range_step(1e40, 1e50, 1)",
		"x := [1 | some a in ns; some b in ns; -1 in ns]",
		"x := [1 | some a in ns; some b in ns; contains(big, \"b\")]",
		"x := [1 | some a in ns; crypto.sha256(big)]",
		`x := sprintf(concat("", ["%999999[1]d" | some _ in ns]), [1])`,
		`x := sprintf(concat("", ["%[1]s" | some _ in ns]), [big])`,
		`x := sprintf(concat("", ["%[1]*[1]d" | some _ in ns]), [999999])`,
		`x := concat(big, split(big, ""))`,
		`x := replace(big, "a", big)`,
		`x := replace(big, "", big)`,
		`x := strings.replace_n({"a": big}, big)`,
		`x := regex.replace(big, "a", big)`,
		`x := regex.replace(big, "a+", replace(big, "aa", "$0"))`,
		`x := regex.match("(a?){1000}b", big)`,
		`x := regex.match(concat("", ["a{1000}" | some _ in ns]), "")`,
		`x := regex.find_all_string_submatch_n("()()()()()()()()()()()()", big, -1)`,
		`x := glob.match(concat("", ["{a,a}" | some _ in ns]), null, big)`,
		`x := glob.match(replace(big, "a", "*"), split(big, ""), "")`,
		`x := urlquery.encode_object({big: split(big, "")})`,
		`x := json.marshal_with_options(ns, {"indent": big})`,
		`x := json.patch({"a": 1}, [{"op": "copy", "from": "", "path": [n]} | some n in ns])`,
		`x := net.cidr_expand("::/0")`,
		"x := bits.lsh(1, 1e15)",
		"x := input * 2",
		"x := input / 3",
		"x := round(input)",
		"x := format_int(input, 2)",
		chain("3", "V * V", 40) + "x := last",
		chain("big", `concat("", [V, V])`, 40) + "x := last",
		chain("ns", "array.concat(V, V)", 40) + "x := count(last)",
		chain("[ns]", "twice(V)", 60) + "x := last == [last]",
		chain("[ns]", "twice(V)", 12) + "x := last",
		chain("[ns]", "twice(V)", 12) + "x := json.marshal(last)",
		chain("ns[0]", "once(V)", 220) + "x := last",
		chain(`"\""`, "keyed(V)", 40) + "x := json.marshal(last)",
	} {
		p := program(t, prelude+rules)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := evalX(p, eval.Number("1e999999999"), eval.Options{})
		runtime.ReadMemStats(&after)
		var failure *eval.Error
		if !errors.As(err, &failure) || failure.Code != eval.CodeBudget {
			t.Errorf("%.80s: got the error %v", rules[max(0, len(rules)-80):], err)
		}
		// Growing a slice allocates about five times what it ends with.
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 8*eval.DefaultMaxBytes {
			t.Errorf("%.80s: allocated %d MiB", rules[max(0, len(rules)-80):], allocated>>20)
		}
	}
}

func TestErrorsGiveThePlaceAndNoValue(t *testing.T) {
	for rules, want := range map[string]string{
		"x := input\nx := 2":                            "p.rego:3: eval_conflict_error: complete rules must not produce multiple outputs: data.p.x",
		"f(a) := a\nf(_) := 2\nx := f(input)":           "p.rego:3: eval_conflict_error: functions must not produce multiple outputs for same inputs: data.p.f",
		"\nx := {input: n | some n in [1, 2]}":          "p.rego:3: eval_conflict_error: object keys must be unique",
		"x if {\n\ttrue\n\tto_number(input)\n}":         "p.rego:4: eval_builtin_error: to_number: not a number",
		"x := input + 1":                                "p.rego:2: eval_type_error: plus: operand 1 has the wrong type",
		"\n\nx := numbers.range(count(input), 1000000)": "p.rego:4: eval_budget_error: the policy exceeded its memory budget",
	} {
		if _, err := evalX(program(t, rules), eval.String("sk-secret"), eval.Options{Strict: true}); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAProgramOutlivesAPanicInItsInput(t *testing.T) {
	p := program(t, "y := input.a\nx := [y]")
	input := &spy{members: map[string]eval.Value{"a": eval.Int(1)}, onGet: func() { panic("sk-secret") }}
	_, err := evalX(p, eval.LazyObject(input), eval.Options{})
	if want := "p.rego:2: eval_internal_error: the evaluator or its input failed unexpectedly"; fmt.Sprint(err) != want {
		t.Errorf("got %v", err)
	}
	input.onGet = nil
	if x, err := evalX(p, eval.LazyObject(input), eval.Options{}); err != nil || x.String() != "[1]" {
		t.Errorf("got %v, %v", x, err)
	}
	_, err = p.Eval("other", eval.Value{}, eval.Options{})
	wantError(t, err, "no entry other")
}

func TestTraceNamesTheLineThatDecided(t *testing.T) {
	p := program(t, `default y := 0
y := 1 if input == 1
z := 2 if input == 2
z := 3 if {
	input == 3
} else := 4 if {
	input != 2
}
s contains 5
x := [y, z, s]`)
	for input, want := range map[int64]string{1: "y:3=1 z:7=4 s:10={5}", 2: "y:2=0 z:4=2 s:10={5}", 3: "y:2=0 z:5=3 s:10={5}"} {
		var steps []string
		for _, trace := range []func(eval.Step){nil, func(s eval.Step) {
			if s.File == "p.rego" && s.Rule != "data.p.x" {
				steps = append(steps, fmt.Sprintf("%s:%d=%v", strings.TrimPrefix(s.Rule, "data.p."), s.Line, s.Value))
			}
		}} {
			if _, err := evalX(p, eval.Int(input), eval.Options{Trace: trace}); err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.Join(steps, " "); got != want {
			t.Errorf("for %d: got %s, want %s", input, got, want)
		}
	}
}

func TestLongChainsOfRulesNeedNoStack(t *testing.T) {
	if x, err := evalX(program(t, chain("input", "V + 1", 500)+"x := last"), eval.Int(0), eval.Options{}); err != nil || x.String() != "500" {
		t.Errorf("got %v, %v", x, err)
	}
}
