package eval_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/llmlimit/llmlimit/internal/eval"
)

func parse(t testing.TB, text string) eval.Value {
	t.Helper()
	v, err := eval.ParseJSON(text)
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return v
}

var jsonSamples = []string{
	`{"b": [1, -2.50, 1e3, -0, true, null], "a": {"": "x", "a": {}}, "b": []}`,
	`"\u00e9\ud83d\ude00\ud800\ud800\udc00x\/\b\f\n\r\t\"\\ <>& \u2028 é \u0000"`,
	"\"\xff\"", ` 12345678901234567890123 `, `[[], [[]], ""]`,
}

// checkJSON requires the parser and printer to agree with encoding/json.
func checkJSON(t *testing.T, text []byte) {
	t.Helper()
	v, err := eval.FromJSON(text)
	if err != nil && strings.Contains(err.Error(), "nested") {
		return
	}
	if (err == nil) != json.Valid(text) {
		t.Fatalf("%q: got the error %v", text, err)
	}
	if err != nil {
		return
	}
	var document any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&document); err != nil {
		t.Fatal(err)
	}
	if want, err := json.Marshal(document); err != nil || !bytes.Equal(eval.ToJSON(v), want) {
		t.Fatalf("%q: got %s, want %s (%v)", text, eval.ToJSON(v), want, err)
	}
}

func TestJSONAgreesWithTheStandardLibrary(t *testing.T) {
	const alphabet = `{}[]",:\u0d8e.-+ 19tn`
	random := rand.New(rand.NewPCG(1, 1))
	for _, sample := range jsonSamples {
		checkJSON(t, []byte(sample))
		for range 3000 {
			text, at := []byte(sample), random.IntN(len(sample))
			text = slices.Replace(text, at, at+random.IntN(2), alphabet[random.IntN(len(alphabet))])
			checkJSON(t, text)
			checkJSON(t, text[:at])
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, sample := range jsonSamples {
		f.Add([]byte(sample))
	}
	f.Fuzz(checkJSON)
}

func TestDeepJSONIsRefused(t *testing.T) {
	parse(t, strings.Repeat("[", 200)+strings.Repeat("]", 200))
	for _, opening := range []string{"[", `{"a":`} {
		if _, err := eval.ParseJSON(strings.Repeat(opening, 1_000_000)); err == nil || !strings.Contains(err.Error(), "nested") {
			t.Errorf("%s…: got the error %v", opening, err)
		}
	}
}

func TestNumbersCompareExactly(t *testing.T) {
	numbers := strings.Fields(`0 -0 0.0 0e9 1 1.0 10e-1 -1 -1.5 0.15 0.015e1 100 1e2 1E+2 99.9 -1e2 9223372036854775807
		9223372036854775808 9223372036854775807.5 -9223372036854775808 1e-30 1e30`)
	for _, a := range numbers {
		x, _ := new(big.Rat).SetString(a)
		if got, ok := eval.Number(a).Int(); ok != (x.IsInt() && x.Num().IsInt64()) || ok && got != x.Num().Int64() {
			t.Errorf("%s.Int() = %d, %v", a, got, ok)
		}
		for _, b := range numbers {
			y, _ := new(big.Rat).SetString(b)
			if got := eval.Compare(eval.Number(a), eval.Number(b)); got != x.Cmp(y) || eval.Equal(eval.Number(a), eval.Number(b)) != (got == 0) {
				t.Errorf("Compare(%s, %s) = %d", a, b, got)
			}
		}
	}
	if eval.Compare(eval.Number("1e999999999999999999999"), eval.Int(math.MaxInt64)) != 1 {
		t.Error("a huge exponent is not large")
	}
	if eval.Float(math.NaN()).Defined() || eval.Number("1.").Defined() || eval.Float(3).String() != "3" || eval.Float(0.1).String() != "0.1" {
		t.Error("a number was made wrongly")
	}
}

func TestSetsAreSortedWhateverTheOrderOfArrival(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for _, size := range []int{0, 5, 64, 66, 2000} {
		var items []eval.Value
		for range size {
			n := strconv.Itoa(random.IntN(size))
			items = append(items, parse(t, []string{n, n + ".0", `"` + n + `"`, "[" + n + "]", `{"k":` + n + "e0}"}[random.IntN(5)]))
		}
		want := slices.CompactFunc(slices.SortedFunc(slices.Values(items), eval.Compare), eval.Equal)
		if got := eval.Set(items...).Items(); !slices.EqualFunc(got, want, eval.Equal) {
			t.Errorf("of %d items: got %v, want %v", size, got, want)
		}
	}
}

func TestCloneSharesNothing(t *testing.T) {
	text := []byte(`{"key": ["text", 1.5]}`)
	clone := parse(t, unsafe.String(&text[0], len(text))).Clone()
	clear(text)
	if got := clone.String(); got != `{"key": ["text", 1.5]}` {
		t.Errorf("got %q", got)
	}
}
