package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnExcludedPrincipalGetsNoStatus(t *testing.T) {
	e, host := newEngine(t, `{"status":{"principals":["spiffe://*", "! spiffe://x/ns/Bad/*"]}}`, "")
	for id, want := range map[string]bool{"spiffe://x/ns/ops/sa/a": true, "spiffe://x/ns/bad/sa/a": false, "SPIFFE://x/ns/BAD/sa/a": false, "other": false, "": false} {
		host.properties = map[string]string{"uri_san_peer_certificate": id}
		got := e.config.Status.Allows(begin(e))
		if got != want {
			t.Errorf("%q is let in: %v", id, got)
		}
	}
}

func TestStatusPrincipalsMustLetSomeoneIn(t *testing.T) {
	const key = `"keys":"sha256:0123456789abcdef",`
	for section, want := range map[string]string{
		`"principals":"!a"`:              "has only exclusions",
		key + `"principals":["!a","!b"]`: "has only exclusions",
		`"principals":[]`:                "needs keys or principals",
		key + `"principals":[]`:          "<nil>",
	} {
		_, err := ParseConfig([]byte(`{"status":{` + section + `}}`))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", section, err, want)
		}
	}
}
