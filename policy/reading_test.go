package policy

import (
	"bytes"
	"os"
	"testing"
	"testing/fstest"

	"github.com/llmlimit/llmlimit/policy/compile"
	"github.com/llmlimit/llmlimit/rego"
)

func TestGoTakesEndpointsAndStatusesFromThePolicy(t *testing.T) {
	stored, err := os.ReadFile("../cmd/llmlimit/testdata/stored/0.1/llmlimit.json")
	if err != nil {
		t.Fatal(err)
	}
	for _, config := range []string{"", string(stored)} {
		e, _ := newEngine(t, config, "")
		equal(t, "statuses", e.RetriedStatuses(), "429,498,503,529")
		for path, want := range map[string]bool{"/v1/chat/completions": true, "/v1/embeddings": false, "/v1/rerank": false, "/unknown": true} {
			equal(t, path, begin(e, ":path", path).Generates(), want)
		}
	}
}

func TestAnEditedTableChangesTheRetriedStatuses(t *testing.T) {
	codes, _ := rego.Files.ReadFile("codes.rego")
	out, err := compile.Policy(fstest.MapFS{"codes.rego": {Data: bytes.Replace(codes, []byte("498:"), []byte("499:"), 1)}})
	if err != nil {
		t.Fatal(err)
	}
	e, err := NewEngine(&Config{Plan: out.Plan}, nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "statuses", e.RetriedStatuses(), "429,499,503,529")
}
