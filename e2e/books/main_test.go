// Package books_test holds the filter's money and status to the real proxies.
package books_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/console"
)

func TestMain(m *testing.M) {
	code := m.Run()
	rig.StopShared()
	os.Exit(code)
}

// using answers every call with so many tokens.
func using(input, output int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprintf(w, `{"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, input, output)
	}
}

const question = `{"model":"gpt","max_tokens":10,"messages":[{"role":"user","content":"Hello"}]}`

// runStatus runs the real command, with a key if one is given.
func runStatus(key string, args ...string) (string, error) {
	command := exec.Command(rig.Path("build", "llmlimit"), append([]string{"status"}, args...)...)
	command.Env = []string{console.KeyVariable + "=" + key}
	out, err := command.CombinedOutput()
	return string(out), err
}

func readStatus(t testing.TB, key string, args ...string) *console.Replica {
	t.Helper()
	var all struct{ Replicas []*console.Replica }
	out, err := runStatus(key, append(args, "--json")...)
	if err != nil || json.Unmarshal([]byte(out), &all) != nil || len(all.Replicas) != 1 {
		t.Fatalf("status: %v: %s", err, out)
	}
	return all.Replicas[0]
}
