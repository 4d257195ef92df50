package books_test

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/policy"
)

const onCall = "dummy-status-key"

func withStatus(limit string) string {
	return `{"tenant":"header:x-team","status":{"keys":"` + policy.Digest(onCall) + `"},"limits":[{"name":"per-team",` + limit + `}]}`
}

func fromTeam(team string) rig.Request {
	return rig.Request{Key: "dummy", Body: question, Header: rig.Header{"x-team": team}}
}

func TestAnIncidentInEnvoy(t *testing.T) {
	for _, target := range rig.InEnvoy() {
		t.Run(target.String(), func(t *testing.T) {
			p := rig.Start(t, rig.Setup{Target: target, Config: withStatus(`"tpm":100000`), Upstream: using(600_000, 0), Reloadable: true})
			p.Do(fromTeam("search"))
			p.Do(fromTeam("other"))
			if got := p.Do(fromTeam("search")).Status; got != http.StatusTooManyRequests {
				t.Fatalf("status %d, want a refusal", got)
			}
			for _, key := range []string{"", "dummy"} {
				if out, err := runStatus(key, p.URL); err == nil || strings.Contains(out, "search") || !strings.Contains(out, "under `status`") {
					t.Errorf("a stranger got %v: %s", err, out)
				}
			}
			out, err := runStatus(onCall, p.URL, "--tenant", "search")
			for _, want := range []string{"(e2e)", "per-team  search  tpm    ██████████", "100k/min", "per-team:tpm"} {
				if err != nil || !strings.Contains(out, want) || strings.Contains(out, "other") {
					t.Fatalf("%v; want %q and no other team in:\n%s", err, want, out)
				}
			}

			until := time.Now().Add(time.Hour).Format(time.RFC3339)
			if err := p.Reload(withStatus(`"tpm":100000,"overrides":{"search":{"tpm":200000,"until":"` + until + `"}}`)); err != nil {
				t.Fatal(err)
			}
			// Workers take a new configuration a moment after Envoy has accepted it.
			started := time.Now()
			if !rig.Await(func() bool { return p.Do(fromTeam("search")).Status == http.StatusOK }) || time.Since(started) > time.Minute {
				t.Error("the raise has not forgiven the debt")
			}
		})
	}
}

// BenchmarkStatus asks one worker for one tenant's status among 100,000, while it serves calls one after another.
func BenchmarkStatus(b *testing.B) {
	const buckets = 100_000
	p := rig.Start(b, rig.Setup{Target: rig.Target{Envoy: rig.Newest(), Install: rig.Flag}, Config: withStatus(`"tpd":100000`), Upstream: using(5000, 0), Workers: 1})
	err := p.Flood(0, buckets, func(n int) (string, int) {
		return rig.Raw("api.openai.com", "/v1/chat/completions", rig.Header{"x-team": "team-" + strconv.Itoa(n)}, question), http.StatusOK
	})
	if found := readStatus(b, onCall, p.URL).BucketCount; err != nil || found != buckets {
		b.Fatalf("%v; %d buckets are live", err, found)
	}
	for name, query := range map[string]string{"one tenant": "?tenant=team-7", "all": ""} {
		b.Run(name, func(b *testing.B) {
			var during, otherwise []time.Duration
			var longest time.Duration
			for b.Loop() {
				started, answered := time.Now(), make(chan rig.Reply, 1)
				go func() {
					answered <- p.Do(rig.Request{Method: http.MethodGet, Path: "/llmlimit/status" + query, Key: onCall})
				}()
				during = append(during, callWhile(p, func() bool { return len(answered) == 0 })...)
				took := time.Since(started)
				longest = max(longest, took)
				if reply := <-answered; reply.Status != http.StatusOK {
					b.Fatalf("status %d: %s", reply.Status, reply.Body)
				}
				otherwise = append(otherwise, callWhile(p, func() bool { return time.Since(started) < 2*took })...)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(longest.Seconds()*1000, "longest-answer-ms")
			for unit, calls := range map[string][]time.Duration{"during": during, "otherwise": otherwise} {
				slices.Sort(calls)
				b.ReportMetric(calls[len(calls)*99/100].Seconds()*1000, "p99-call-ms-"+unit)
				b.ReportMetric(calls[len(calls)-1].Seconds()*1000, "longest-call-ms-"+unit)
			}
		})
	}
}

// callWhile returns how long each call took. They are refused, so that no upstream adds its own delays.
func callWhile(p *rig.Proxy, wanted func() bool) (took []time.Duration) {
	for wanted() {
		started := time.Now()
		p.Do(fromTeam("probe"))
		took = append(took, time.Since(started))
		time.Sleep(time.Millisecond)
	}
	return took
}
