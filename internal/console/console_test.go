package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/status"
)

func TestSeveralReplicasMakeOneTableFullestFirst(t *testing.T) {
	tokens := status.Level{Meter: "tpm", Limit: 100_000, Size: 100_000, WindowMs: 60_000, Used: 600_000, Reserved: 1250, Debt: 500_000, WaitMs: 300_000}
	money := status.Level{Meter: "budget/day", Size: 50_000_000, WindowMs: 86_400_000, Used: 49_999_000, Fleet: true, AgeMs: 2000}
	var out strings.Builder
	Render(&out, []*Replica{
		{"a:80", status.Report{Plugin: "p", Policy: "1", BucketCount: 900, Buckets: []*status.Bucket{{Limit: "spend", Shared: true, Meters: []status.Level{money}}}}},
		{"b:80", status.Report{
			Replica: "pod-b", Plugin: "p", Policy: "1", BucketCount: 1, Waiting: 1,
			Buckets:  []*status.Bucket{{Limit: "team", Tenant: "se\x1b[2J\narch", Waiting: 1, Meters: []status.Level{tokens}}},
			Refusals: []*status.Refusal{{Tenant: "search", Source: "upstream", Class: "quota", Reason: "balance", Account: "east", AgeMs: 61_000}},
			Accounts: []*status.Account{{
				Name: "east", Provider: "azure", Model: "gpt", Belief: status.Paced, Evidence: "why", Rate: 10, RateUnit: "requests", RateFrom: "stated",
				Headroom: []status.Headroom{{Meter: "tokens", Limit: 10, Remaining: 9}, {Meter: "requests", Limit: 600, Remaining: 60}},
			}},
		}},
	}, 0)
	const want = `a:80: plugin p, policy 1, 900 buckets in use (the fullest 1 are shown), 0 calls waiting
b:80 (pod-b): plugin p, policy 1, 1 bucket in use, 1 call waiting

REPLICA  LIMIT  TENANT       METER       LEVEL            USED            RATE      RESERVED  DEBT  ROOM IN  WAITING  NOTE
b:80     team   se?[2J?arch  tpm         ██████████ 600%  600k of 100k    100k/min  1250      500k  5m0s     1
a:80     spend  (all)        budget/day  █████████░  99%  50.00 of 50.00                                              whole fleet, 2s ago

REPLICA  REFUSED   TENANT  SOURCE    CLASS  REASON   ACCOUNT
b:80     1m1s ago  search  upstream  quota  balance  east

REPLICA  ACCOUNT  PROVIDER  MODEL  LEVEL            LEFT                          BELIEF
b:80     east     azure     gpt    █████████░  90%  60 of 600 requests, just now  paced at 600 requests/min (stated): why
`
	if out.String() != want {
		t.Errorf("got\n%s", out.String())
	}
}

func TestFetchKeepsWhatAnswersAndSaysWhatDoesNot(t *testing.T) {
	request := &Request{Key: "dummy", Tenant: new("a b&c"), EveryAddress: true}
	replica := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == status.Path && r.URL.RawQuery == "tenant=a%20b%26c" && r.Header.Get("Authorization") == "Bearer dummy" {
			_, _ = w.Write((&status.Report{Instance: "one"}).JSON())
		}
	}
	for _, handler := range []http.HandlerFunc{
		replica, replica, http.NotFound,
		func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"object":"list"}`)) },
	} {
		server := httptest.NewServer(handler)
		defer server.Close()
		u, err := ParseURL(strings.TrimPrefix(server.URL, "http://") + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		request.URLs = append(request.URLs, u)
	}
	replicas, err := Fetch(t.Context(), request)
	if len(replicas) != 1 || replicas[0].Address != request.URLs[0].Host || err == nil {
		t.Fatalf("got %v, %v", replicas, err)
	}
	for i, want := range []string{"it shows no status for the key", "it answered with 302", "its answer is not llmlimit's"} {
		if !strings.Contains(err.Error(), request.URLs[2+i].Host+": "+want) {
			t.Errorf("want %q in %v", want, err)
		}
	}
}

func TestAnAddressWithAPasswordIsRefusedUnquoted(t *testing.T) {
	for _, text := range []string{"http://me:private@127.0.0.1", "ftp://private", "http://private x"} {
		if _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "private") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
