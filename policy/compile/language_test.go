package compile

import (
	"errors"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// languageCases are what OPA's own cases leave out: forms on which its planner and its
// interpreter disagree, and forms that lowering treats specially. Each defines x.
var languageCases = map[string]string{
	"negated computed rule name": `
q.a := true
q.b := false
q.c if input.never
x := {k | some k in ["a", "b", "c", "d"]; not data.p.q[k]}`,
	"negated body in a loop": `
import future.keywords.not
x := [n | some n in [1, 2, 3, 1]; not { some m in [1, 5]; m == n }]`,
	"negated body in two rules": `
import future.keywords.not
x contains 1 if not { some m in [1]; m == input.n }
x contains 2 if not { some m in [2]; m == input.n }`,
	"conflict late in a negated body": `
import future.keywords.not
f(n) := n
f(n) := 0 if n == input.n
x := [1 | not { some n in [1, 2]; f(n) }]`,
	"negated name among packages and data": `
q.a := input.n
q.b.c := 1
x := {k | some k in ["a", "b", "c"]; not data.p.q[k]}`,
	"pattern and another type": `
import future.keywords.not
x if not [1, input.n] == false`,
	"keys of an empty object rule": `
q[n] := v if some n, v in input.pairs
x := [[k | q[0][k]], [1 | not q[0][0]], [v | v := q[0]], [k | q[input.n][k]]]`,
	"keys of an empty nested rule": `
q[n][m] := 1 if { some n, v in input.pairs; some m in v }
r[n] contains m if { some n, v in input.pairs; some m in v }
x := [[k | q[0][k]], [k | r[0][k]], [v | v := q[0]], [v | v := r[0]], [1 | not r[0][1]]]`,
	"number in a head": `
q[0][k] := 1 if some k in input.pairs
r[0] contains k if some k in input.pairs
x := [[k | q[0][k]], [k | r[0][k]], [v | v := q[0]], [v | v := r[0]], q, r]`,
	"fixed keys deep in a head": `
q[true].a[1] contains k if some k in input.pairs
q[0].a := 1 if input.never
q[0][null][k] := 1 if some k in input.pairs
q.b contains k if some k in input.pairs
q[2] := 1 if input.never
x := q`,
	"fixed key beside a computed one": `
q[0] contains k if some k in input.pairs
q[k] contains 1 if k := input.s
x := q`,
	"name in a head": `
q.a[k] := 1 if some k in input.pairs
r.a contains k if some k in input.pairs
x := [[k | q.a[k]], [k | r[input.s][k]], [v | v := q[input.s]], [v | v := r.a], q, r]`,
	"mock before a document": `
f(_) := 1
g(_) := 2
y := [f(0), input.n]
x := v if v := y with f as g with input.n as 7`,
	"builtin mock before data": `
y := [count([]), data.p.z]
z := 1
x := v if v := y with count as 5 with data.p.z as 7`,
	"with inside a negation": `
y if input.n == 1
x := [a, input.n] if { not y with input.n as 2; a := input.n }`,
	"with and an early answer": `
y if input.n == 7 with input.n as 7
y if false
x := [y, input.n]`,
	"with in a loop": `
y := input.n
x := [[a, y] | some i in [5, 6]; a := y with input.n as i]`,
	"with around a rule that ignores the input": `
k := 1
y := k + 1
x := [y, a, y] if a := y with data.p.k as input.n`,
	"nested with": `
y := [input.n, input.m]
z := v if v := y with input.m as 3
x := [a, z] if a := z with input.n as 9`,
	"input kept across with": `x := [a, b] if { a := input; b := [a, input] with input as 4 }`,
	"head into another rule's value": `
q.a := {"b": 1}
q[k].c := 2 if k := input.s
x := q`,
	"heads that share an object": `
q[k].b := 1 if k := "a"
q[k].c contains input.n if k := input.s
x := q`,
	"else chain after a rule": `
q := 1 if input.n == 1
q := 2 if input.s == "b" else := 1 if input.n > 0 else := 3
x := q`,
	"two else chains": `
f(n) := "a" if n == 1 else := "b" if n == 2
f(n) := "c" if n == 3 else := "a" if n < 3
default f(_) := "d"
x := f(input.n)`,
	"else with one answer": `
default x := false
x if input.n == 1 else if input.s == "b"
x if input.n == 3`,
	"function returns its argument": `
f(a) := a if a != 2
f(a) := a if a == 1
x := f(input.n)`,
	"remembered function": `
f(a) := [concat("", [sprintf("%v", [a]), s]) | some s in ["a", "b", "c", "d", "e", "f"]]
x := [f(1), f(1.0), f("1"), f(true), f(input.n), f([1]), f(null), f("")]`,
	"destructuring":             `x := [b, a, c] if { [a, [b, _], {"k": c}] := [input.n, [input.s, 0], {"k": input.n}] }`,
	"destructuring a value":     `x := [[b, a] | some [a, b] in input.pairs]`,
	"literal with same keys":    `x := {"a": input.n, input.s: input.n}`,
	"literal in a loop":         `x := [{"z": n, "a": [n, {n}], "k": []} | some n in [1, input.n]]`,
	"number spellings":          `x := [.5 == 0.5, 1.0, 1e2, -0.25, {1, 1.0}, {1: "a"}[1.0], input.pairs[1.0], input.n / 3]`,
	"every":                     `x := [[i | some i in [0, 1, 2]; every n in [1, input.n] { n > i }], [1 | every n in [] { n }]]`,
	"every over nothing":        `x if { every n in input.s { n } }`,
	"large set out of order":    `x := {n | some i in numbers.range(1, 500); n := (i * 7919) % 1009}`,
	"large object":              `x := o[input.s] if o := {k: count(k) | some i in numbers.range(300, 0); k := substring(sprintf("a%x", [i]), 0, 1 + i)}`,
	"walk":                      `x := {[path, v] | walk(input, [path, v])}`,
	"template string":           "x := $\"{input.n} {input.pairs} {input.none} {input.s}\"",
	"composite keys":            `x := [json.marshal({[1]: 2, 3: {4}, "a": 1}), {[1, 2]: 3}[[input.n, 2]]]`,
	"comprehension conflict":    `x := {"k": n | some n in [1, input.n]}`,
	"false is a value":          `x := [a | some a in [false, null, 0]; a]`,
	"undefined argument":        "f(_) := 1\nx := [1 | not f(input.none)]",
	"pattern and comprehension": `x if { {"k": 1} == {"k": n | n := input.n} }`,
	"dead code":                 `x if { not 1; [a, b, c, d] := input.pairs; a[0][0][0][0][0][0][0][0][0] == [b, c, d] }`,
	"print":                     `x if print(input.none)`,
}

var languageInputs = []string{
	`{"n": 1, "s": "a", "pairs": [[1, 2], [3, 4], [5]]}`,
	`{"n": 2, "s": "b", "pairs": []}`,
	`{"n": 3, "s": "a", "pairs": {"k": [1, 2]}}`,
	`{"n": 0, "s": "a1"}`,
	`{}`,
}

func TestLanguageAgreesWithOPA(t *testing.T) {
	for name, rules := range languageCases {
		t.Run(name, func(t *testing.T) {
			p := program(t, rules)
			for _, input := range languageInputs {
				got, err := evalX(p, parse(t, input), eval.Options{})
				want, wantErr := interpret(t, input, rego.ParsedModule(mustParse(t, "package p\n"+rules)))
				var ours *eval.Error
				var theirs *topdown.Error
				if errors.As(err, &ours) != errors.As(wantErr, &theirs) || ours != nil && ours.Code != theirs.Code || got.String() != want {
					t.Errorf("for %s: got %v, %v; want %v, %v", input, got, err, want, wantErr)
				}
			}
		})
	}
}

// OPA's planner and interpreter both crash on this form.
func TestEveryInAHead(t *testing.T) {
	p := program(t, `x contains {"b": {input | every n in [1] { n == input }}[1]} if input`)
	if x, err := evalX(p, eval.Int(1), eval.Options{}); err != nil || x.String() != `{{"b": 1}}` {
		t.Errorf("got %v, %v", x, err)
	}
}

var errCrashed = errors.New("OPA's interpreter crashed")

// interpret returns x as OPA's interpreter spells it.
func interpret(t *testing.T, input string, policy ...func(*rego.Rego)) (_ string, err error) {
	t.Helper()
	defer func() {
		if recover() != nil {
			err = errCrashed
		}
	}()
	results, err := rego.New(append(policy,
		rego.Query(`sprintf("%v", [[data.p.x]])`),
		rego.ParsedInput(ast.MustParseTerm(input).Value),
	)...).Eval(t.Context())
	if len(results) == 0 {
		return eval.Value{}.String(), err
	}
	text := results[0].Expressions[0].Value.(string)
	return text[1 : len(text)-1], err
}
