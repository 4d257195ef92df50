package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/status"
)

// statusOf runs the command against a proxy that has one bucket, whose tenant depends on the query.
func statusOf(t *testing.T, tenant func(query string) string, args ...string) string {
	t.Helper()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		report := status.Report{Instance: "i", Buckets: []*status.Bucket{{Limit: "l", Tenant: tenant(r.URL.RawQuery)}}}
		_, _ = w.Write(report.JSON())
	}))
	defer proxy.Close()
	out, _, err := runCommand(t, "", append([]string{"status", proxy.URL, "--json"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestStatusAsJSONEscapesWhatATerminalActsOn(t *testing.T) {
	out := statusOf(t, func(string) string { return "поиск \u009b2J\u202e\x7f\U000e0041\n" })
	const want = `"tenant": "поиск \u009b2J\u202e\u007f\udb40\udc41\n"`
	if !strings.Contains(out, want) {
		t.Errorf("%s is not in %q", want, out)
	}
}

func TestStatusTakesItsOwnNameForNoTenant(t *testing.T) {
	for given, want := range map[string]string{"(none)": `"tenant="`, "tenant:(none)": `"tenant=%28none%29"`} {
		out := statusOf(t, func(query string) string { return query }, "--tenant", given)
		if !strings.Contains(out, want) {
			t.Errorf("--tenant %s did not ask for %s: %s", given, want, out)
		}
	}
}
