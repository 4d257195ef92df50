package wire

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestFindIsIndex(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 20_000 {
		text := make([]byte, random.IntN(80))
		for i := range text {
			text[i] = "-lm,\x00\xff"[random.IntN(6)]
		}
		if got, want := find(string(text), tagMark), strings.Index(string(text), tagMark); got != want {
			t.Fatalf("%q: %d, want %d", text, got, want)
		}
	}
}
