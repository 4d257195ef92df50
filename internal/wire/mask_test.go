package wire

import (
	"net/url"
	"strings"
	"testing"
)

func masked(key string, pieces [][]byte) string {
	var out []byte
	masker := Masker{Secret: NewSecret(key)}
	feed(func(p []byte) { out = masker.Append(out, p, false) }, pieces)
	return string(masker.Append(out, nil, true))
}

func checkMasked(t *testing.T, key, text, out string) {
	t.Helper()
	if len(out) != len(text) || containsAny(out, key, url.QueryEscape(key), strings.ReplaceAll(key, "/", `\/`), strings.ReplaceAll(key, "+", `\u002B`)) {
		t.Fatalf("with the key %q, %q became %q", key, text, out)
	}
	for i := range len(out) {
		if out[i] != text[i] && out[i] != '*' {
			t.Fatalf("with the key %q, %q became %q", key, text, out)
		}
	}
}

func TestNoSplitLetsAKeyThrough(t *testing.T) {
	for seed := range 300 {
		g, key := seeded(seed), ""
		for range 1 + g.IntN(60) {
			key += g.pick("a", "a", "a", g.pick("a", "b", "/", "+", "="))
		}
		text := key[:g.IntN(len(key))] + key + g.pick("", " ") + url.QueryEscape(key) + g.pick("", " ") + strings.ReplaceAll(key, "/", `\/`)
		text += strings.ReplaceAll(key, "+", `\u002B`)
		for pieces := range splits([]byte(text)) {
			checkMasked(t, key, text, masked(key, pieces))
		}
	}
}

func TestMaskingLeavesOtherText(t *testing.T) {
	const key = "sk-proj-0123456789abcdefghijklmnop"
	want := "sk-proj-other " + strings.Repeat("*", len(key)) + "."
	if got, found := NewSecret(key).MaskText("sk-proj-other " + key + "."); !found || got != want {
		t.Errorf("got %q", got)
	}
}

func TestASplitShowsThreeBytesOfAKeyAtMost(t *testing.T) {
	const key = "0123456789abcdefghijklmnopqrstuv"
	for pieces := range splits([]byte("key " + key + ".")) {
		if got := masked(key, pieces); !strings.HasSuffix(got, strings.Repeat("*", len(key)-3)+".") {
			t.Fatalf("%q became %q", pieces, got)
		}
	}
}

func FuzzMasker(f *testing.F) {
	f.Add("sk-proj/0123456789+abcdefghijklmnop==", "before", "after", 1)
	f.Fuzz(func(t *testing.T, key, before, after string, seed int) {
		if key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_/+=") != "" {
			t.Skip("no provider's key")
		}
		text := before + key + after
		checkMasked(t, key, text, masked(key, seeded(seed).cut([]byte(text))))
	})
}
