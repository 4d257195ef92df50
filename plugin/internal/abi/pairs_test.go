package abi

import (
	"slices"
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
)

func TestPairsLayout(t *testing.T) {
	headers := wire.Headers{{"a", "12"}, {"b", ""}}
	const want = "\x02\x00\x00\x00" + "\x01\x00\x00\x00\x02\x00\x00\x00" + "\x01\x00\x00\x00\x00\x00\x00\x00" + "a\x0012\x00b\x00\x00"
	if got := encodePairs(headers); string(got) != want {
		t.Errorf("encoded %q, want %q", got, want)
	}
	if got := decodePairs(nil, []byte(want)); !slices.Equal(got, headers) {
		t.Errorf("decoded %q, want %q", got, headers)
	}
}

func FuzzPairs(f *testing.F) {
	f.Add(encodePairs(wire.Headers{{":path", "/"}, {"empty", ""}}))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		headers := decodePairs(nil, data)
		if again := decodePairs(nil, encodePairs(headers)); !slices.Equal(again, headers) {
			t.Errorf("%q came back as %q", headers, again)
		}
	})
}
