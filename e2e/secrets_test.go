package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// Envoy's own http and router loggers print headers from debug on, with or without the filter.
func TestSecretsStayOutOfEnvoysWasmLogAndStatistics(t *testing.T) {
	t.Parallel()
	const secret = "marked7secret"
	upstream := script{
		"ok":      canned{http.StatusOK, nil, `{"choices":[{"message":{"content":"` + secret + `"}}]}`},
		"refused": canned{http.StatusTooManyRequests, nil, `{"error":{"message":"Rate limit reached for sk-` + secret + `","code":"` + secret + `"}}`},
	}
	for _, install := range []rig.Install{rig.Flag, rig.Pair, rig.Single} {
		p := rig.Start(t, rig.Setup{
			Target: rig.Target{Envoy: rig.Newest(), Install: install}, Group: "traced", Workers: 1,
			Config: `{"pacing":false,"limits":[{"name":"l","rpd":1}]}`, Upstream: upstream,
		})
		p.SetLogLevel("wasm", "trace")
		for i, name := range []string{"refused", "ok", "ok"} {
			got := p.Do(rig.Request{Key: "sk-" + secret, Header: rig.Header{"x-case": name}, Body: chat("gpt-4o", secret, 16)})
			want(t, got, []int{429, 200, 429}[i], nil)
		}
		if !rig.Await(func() bool { return strings.Count(p.Log(), "proxy_on_log") >= 3 }) {
			t.Fatalf("the log has no trace of the filter:\n%s", p.Log())
		}
		p.SetLogLevel("wasm", "warning")
		if strings.Contains(p.Log(), secret) || p.Stat(secret) > 0 {
			t.Errorf("%s: the secret is in the log or the name of a statistic", install)
		}
	}
}
