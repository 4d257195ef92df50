package compile

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/llmlimit/llmlimit/internal/eval"
)

var (
	sampleNumbers = strings.Fields(`0 1 2 3 -1 -2 7 8 10 16 60 1000 -0 1.0 2.50 0.5 -0.5 1.5 -2.5 0.1 0.2 0.3 1e3 1E-3 12.345 0.000012
		2147483648 9007199254740993 9223372036854775807 -9223372036854775808 18446744073709551616 1e25 1700000000123456789
		0.99999999999999999999999 123456789.123456789 1.1 100.25 3000 0.75 0.0625 1234567.5 2147483647.5 -0.4 2.4999999999999`)
	sampleTexts = []string{"", "a", "b", "ab", "abab", "a/b", "/a/0", "a.b.c", " a ", "Éé", "日本語", "A,b", "0", "1", "-", "~1", "<&>\n\"", "%"}
	// familyTexts adds strings for the builtins whose names contain the key.
	familyTexts = [][]string{
		{"to_number", "+1", "007", ".5", "5.", "-.5e1", "1e400", "1e-400", "nan", "-Inf", "1_0", " 1", "1.50", "--1", "99999999999999999999"},
		{"regex.", "a*", "(a)(x)?", "[", "^a|b$", `\pL+`, "(?P<n>.)b", "$1", "${n}$0", "{a*}b", "{", "}", ".", "a{2}"},
		{"glob.", "*", "**", "*.b.*", "{a,b}*", "[a-c]?", "[!a]", "{", ".", "/", `\*`},
		{"sprintf", "%v", "%d", "%s %s", "%5.2f", "%x", "%[2]v%[1]q", "%-4v|", "%T", "%e", "%*d"},
		{"semver", "1.2.3", "v1.2.3", "1.2", "1.2.3.4", "01.2.3", "1.2.3-a.1", "1.2.3-a.10", "1.2.3-a", "1.2.3-1", "1.2.3-01", "1.2.3+b", "1.2.3-", "1.10.0", "1.2.3-é"},
		{"cidr", "10.0.0.0/8", "10.1.2.3", "10.1.2.3/30", "10.1.2.4/30", "10.1.2.0/30", "10.1.2.8/29", "::1", "::/126", "fe80::1%e", "1.2.3.4/33", "1.2.3.4/030", "::ffff:10.1.2.3", "200.1.1.1"},
		{"units", "1k", "1.5Mi", "100m", "1e3K", "1E", "2ei", "1e", "5 k", "-1kb", "1KiB", "1b", ".5G", "1.2.3", "1e+2", "+3", `"4"`, "1mI", "1e1234567"},
		{"duration", "1h30m", "1.5d", "2w1d3h", "-1y", "d", "1dd", "1d-1h", "5ms", "1", "400y"},
		{"time.parse", "RFC3339", "RFC1123", "2006-01-02", "2027-02-28", "2027-01-01T00:00:00+01:00", "Mon, 02 Jan 2006 15:04:05 GMT", "9999-01-01T00:00:00Z"},
		{"json.", `{"a":[1,2.0,{}]}`, `[1,]`, `"\ud83d\ude00\ud800"`, "1e999999", " null ", "01", `{"a":1,"a":2}`, "tru", "[] []", "a/0", "b/a", "a/-"},
		{"base64", "YQ==", "YQ", "YWI", "YWJj", "Y", "-_8=", "+/8=", "YQ="},
		{"hex", "6162", "6", "zz"},
		{"ur", "a=1&a=2&b", "a=%zz", "a;b", "a+b%20", "https://u@h:1/a%2Fb?q#f", "http://[::1]/", ":x"},
		{"jwt", "e30.e30.", "e30.eyJhIjoxfQ.YQ", "e30.e30", "e30.W10.", "eyJlbmMiOjF9.e30.", "e30.e30.Y"},
	}
	// familyTerms adds whole arguments.
	familyTerms = [][]string{
		{"time.", `[1700000000000000000, "America/New_York"]`, `[1711846800000000000, "Europe/London", "RFC822"]`, `[0, "Asia/Kolkata", "15:04"]`, `[1, "Mars"]`, `[1, ""]`},
		{"json.patch", `[{"op": "add", "path": "/a/0", "value": 1}]`, `[{"op": "remove", "path": "a"}]`, `[{"op": "move", "from": "/a", "path": "/b"}]`,
			`[{"op": "replace", "path": [0], "value": 2}]`, `[{"op": "copy", "from": "", "path": "/-"}]`, `{"a": [1, 2], "b": {"a": 1}}`},
		{"format_int", "2", "8", "10", "16"},
		{"template_match", `"{"`, `"}"`, `"{a*}b"`, `"ab"`},
		{"add_date", "1", "-2", "31"},
		{"with_options", `{"pretty": true}`, `{"indent": " ", "prefix": ">"}`, `{"pretty": false, "indent": " "}`},
	}
)

// sampler makes arguments that mostly have the declared type.
type sampler struct {
	*rand.Rand
	texts, terms []string
}

func newSampler(builtin string) *sampler {
	seed := fnv.New64()
	seed.Write([]byte(builtin))
	s := &sampler{Rand: rand.New(rand.NewPCG(seed.Sum64(), 1))}
	s.texts, s.terms = forFamily(familyTexts, builtin), forFamily(familyTerms, builtin)
	return s
}

func forFamily(table [][]string, builtin string) (samples []string) {
	for _, row := range table {
		if strings.Contains(builtin, row[0]) {
			samples = append(samples, row[1:]...)
		}
	}
	return samples
}

func pick[T any](s *sampler, from []T) T { return from[s.IntN(len(from))] }

var anyType = types.Any{types.Nl, types.B, types.N, types.N, types.S, types.S, types.NewArray(nil, types.A), types.SetOfAny, types.NewObject(nil, nil)}

func (s *sampler) term(t types.Type, depth int) *ast.Term {
	if depth > 2 {
		t = pick(s, anyType[:6])
	} else if t == nil || s.IntN(20) == 0 {
		t = anyType
	}
	if depth == 0 && len(s.terms) > 0 && s.IntN(2) == 0 {
		return ast.MustParseTerm(pick(s, s.terms))
	}
	switch t := t.(type) {
	case *types.NamedType:
		return s.term(t.Type, depth)
	case types.Any:
		if len(t) == 0 {
			t = anyType
		}
		return s.term(pick(s, t), depth)
	case types.Boolean:
		return ast.BooleanTerm(s.IntN(2) == 0)
	case types.Number:
		return ast.NewTerm(ast.Number(pick(s, sampleNumbers)))
	case types.String:
		if len(s.texts) > 0 && s.IntN(4) > 0 {
			return ast.StringTerm(pick(s, s.texts))
		}
		return ast.StringTerm(pick(s, sampleTexts))
	case *types.Array:
		return ast.ArrayTerm(s.items(t.Dynamic(), depth)...)
	case *types.Set:
		return ast.SetTerm(s.items(t.Of(), depth)...)
	case *types.Object:
		object := ast.NewObject()
		for _, member := range s.items(t.DynamicValue(), depth) {
			object.Insert(ast.StringTerm(pick(s, sampleTexts[:4])), member)
		}
		return ast.NewTerm(object)
	}
	return ast.NullTerm()
}

func (s *sampler) items(t types.Type, depth int) []*ast.Term {
	items := make([]*ast.Term, s.IntN(4))
	for i := range items {
		items[i] = s.term(t, depth+1)
	}
	return items
}

// TestBuiltinsAgreeWithOPA calls each builtin with seeded random arguments, here and
// in OPA's interpreter, and compares the results as they are spelt.
func TestBuiltinsAgreeWithOPA(t *testing.T) {
	const calls = 400
	for _, name := range eval.Builtins() {
		// The first two have no arguments to vary; the others are not plain functions.
		if name == "time.now_ns" || name == "trace" || name == "walk" || name == "internal.template_string" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			params := ast.BuiltinMap[name].Decl.FuncArgs().Args
			refs := make([]string, len(params))
			for i := range refs {
				refs[i] = fmt.Sprintf("input[%d]", i)
			}
			p := program(t, fmt.Sprintf("x := y if %s(%s, y)", name, strings.Join(refs, ", ")))
			s, compared := newSampler(name), 0
			for range calls {
				args := make([]*ast.Term, len(params))
				for i, param := range params {
					args[i] = s.term(param, 0)
				}
				got, err := evalX(p, fromOPA(ast.NewArray(args...)), eval.Options{MaxSteps: 20_000})
				if err != nil {
					wantError(t, err, eval.CodeBudget)
					continue // OPA has no budget, and might not come back
				}
				want := callOPA(name, args)
				if want.Defined() {
					compared++
				}
				if got.String() != want.String() && (name != "to_number" || !eval.Equal(got, want)) {
					t.Fatalf("%s%v = %v, want %v", name, args, got, want)
				}
			}
			if compared == 0 {
				t.Error("no call had a result")
			}
		})
	}
}

// TestGlobsAgreeWithOPA tries random patterns, most of them malformed.
func TestGlobsAgreeWithOPA(t *testing.T) {
	p, s := program(t, "x := glob.match(input[0], input[1], input[2])"), newSampler("glob")
	text := func(alphabet string, most int) *ast.Term {
		var runes []rune
		for range s.IntN(most) {
			runes = append(runes, pick(s, []rune(alphabet)))
		}
		return ast.StringTerm(string(runes))
	}
	delimiters := []*ast.Term{ast.NullTerm(), ast.ArrayTerm(), ast.MustParseTerm(`["é", "]"]`)}
	for range 10_000 {
		args := []*ast.Term{text(`aaé.**?[[]]!-{},\`, 7), pick(s, delimiters), text("aaaé.\n-]!,", 4)}
		got, err := evalX(p, fromOPA(ast.NewArray(args...)), eval.Options{})
		if want := callOPA("glob.match", args); err != nil || got.String() != want.String() {
			t.Fatalf("glob.match%v = %v, %v; want %v", args, got, err, want)
		}
	}
}

func callOPA(name string, args []*ast.Term) (result eval.Value) {
	// An error leaves the result undefined, as it does in a policy.
	_ = topdown.GetBuiltin(name)(topdown.BuiltinContext{Context: context.Background()}, args, func(term *ast.Term) error {
		result = fromOPA(term.Value)
		if name == "to_number" {
			result = fromOPA(ast.Number(canonical(string(term.Value.(ast.Number)))))
		}
		return nil
	})
	return result
}

// canonical respells what OPA's to_number leaves as it was, such as +1 and 007.
func canonical(number string) string {
	number = strings.TrimPrefix(number, "+")
	for len(number) > 1 && number[0] == '0' && number[1] >= '0' && number[1] <= '9' {
		number = number[1:]
	}
	return jsonNumber(number)
}
