package estimate

import (
	"bytes"
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire/vocabulary"
)

var update = flag.Bool("update", false, "rewrite the module's vocabulary table")

func TestVocabularyIsFresh(t *testing.T) {
	const ordinaryTokens = 199_998
	// Longer tokens are whole phrases, too rare to be worth their bits.
	const longest = 5
	if codecErr != nil {
		t.Fatal(codecErr)
	}
	table := make(vocabulary.Table, vocabulary.Size)
	for id := range uint(ordinaryTokens) {
		text, err := codec.Decode([]uint{id})
		if err != nil {
			t.Fatal(err)
		}
		token := []rune(text)
		foreign := func(c rune) bool { return !vocabulary.Covers(c) }
		switch {
		case len(token) > longest, foreign(token[0]) && (token[0] != ' ' || len(token) == 1), slices.ContainsFunc(token[1:], foreign):
		case len(token) == 1:
			table.Add(vocabulary.Whole, 0, token[0])
		default:
			table.Add(vocabulary.Starts, token[0], token[1])
			for i := 2; i < len(token); i++ {
				table.Add(vocabulary.Continues, token[i-1], token[i])
			}
		}
	}
	if *update {
		if err := os.WriteFile("../../internal/wire/vocabulary/o200k.bin", table, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if !bytes.Equal(table, vocabulary.O200k()) {
		t.Error("the table is stale: run this test with -update")
	}
}
