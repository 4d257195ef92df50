package filter_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/policy"
)

const statusURL = "http://gateway.example" + status.Path

var statusSection = `"status":{"keys":"` + policy.Digest("on-call") + `","principals":"spiffe://*/ns/ops/*"}`

func withStatus(limits string) string {
	return `{` + statusSection + `,` + invoicePrices + `,"limits":[` + limits + `]}`
}

func askStatus(t testing.TB, h *host.Host, tenant ...string) (report status.Report) {
	t.Helper()
	address := statusURL
	if len(tenant) > 0 {
		address += "?tenant=" + url.QueryEscape(tenant[0])
	}
	c := h.Do(host.Request{URL: address, Headers: pairs("authorization", "Bearer on-call")}, nil)
	if err := json.Unmarshal([]byte(c.Body), &report); err != nil || reached(c) {
		t.Fatalf("%v: %d %q", err, c.Status, c.Body)
	}
	return report
}

// levels lists each meter as "LIMIT TENANT PER METER USED/SIZE".
func levels(report status.Report) string {
	var lines []string
	for _, b := range report.Buckets {
		for _, l := range b.Meters {
			lines = append(lines, strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s %d/%d", b.Limit, b.Tenant, b.Per, l.Meter, l.Used, l.Size)), " "))
		}
	}
	return strings.Join(lines, ", ")
}

func TestOnlyThoseListedGetTheStatus(t *testing.T) {
	peer := func(id string) host.Properties { return host.Properties{"connection.uri_san_peer_certificate": id} }
	for _, config := range []string{`{}`, withStatus(`{"name":"l","rpm":9}`)} {
		inEachInstall(t, host.Config{Plugin: config}, func(t *testing.T, h *host.Host, _ host.Install) {
			for name, c := range map[string]struct {
				request host.Request
				listed  bool
			}{
				"nobody":           {host.Request{}, false},
				"a caller":         {host.Request{Headers: pairs("authorization", "Bearer k")}, false},
				"the digest":       {host.Request{Headers: pairs("authorization", "Bearer "+policy.Digest("on-call"))}, false},
				"a header's word":  {host.Request{Headers: pairs(status.OperatorProperty, "true")}, false},
				"with a body":      {host.Request{Body: strings.Repeat("x", 100_000)}, false},
				"another identity": {host.Request{Properties: peer("spiffe://cluster.local/ns/shop/sa/web")}, false},
				"the key":          {host.Request{Headers: pairs("authorization", "Bearer on-call")}, true},
				"the identity":     {host.Request{Properties: peer("spiffe://cluster.local/ns/ops/sa/tools")}, true},
			} {
				c.request.URL = statusURL
				answer, want := h.Do(c.request, nil), 404
				if c.listed && config != `{}` {
					want = 200
				}
				same(t, name, answer.Status, want)
				same(t, name+": sent on", len(answer.Upstream), 0)
			}
		})
	}
}

func TestTheStatusSaysWhyATeamIsStopped(t *testing.T) {
	h := start(t, host.Config{Workers: 2, Plugin: withStatus(`{"name":"team","tpm":60000,"rpd":100},{"name":"all","per":[],"concurrency":4},
		{"name":"money","budget":{"day":2},"scope":"proxy"}`)})
	h.Do(post(chatURL, "k", prompt("gpt", 5, ""), "x-team", "other"), always(usage(6000, 0)))
	h.Start(post(chatURL, "k", prompt("gpt", 5, `"max_tokens":1000,`), "x-team", "a"), slow(usage(1, 1), time.Hour))
	h.Advance(0)
	h.Do(askGPT, always(usage(100_000, 20_000)))
	expect(t, h.Do(askGPT, nil), 429)

	report := askStatus(t, h, "A")
	same(t, "buckets", report.BucketCount, 3)
	tpm := report.Buckets[0].Meters[1]
	same(t, "the fullest", report.Buckets[0].Limit+" "+report.Buckets[0].Tenant+" "+tpm.Meter, "team a tpm")
	same(t, "thousands used, reserved and in debt", [3]int64{(tpm.Used + 500) / 1000, tpm.Reserved / 1000, (tpm.Debt + 500) / 1000}, [3]int64{121, 1, 61})
	near(t, "the wait", time.Duration(tpm.WaitMs)*time.Millisecond, 61*time.Second, 200*time.Millisecond)
	report.Buckets = report.Buckets[1:]
	same(t, "the others", strings.Split(levels(report), ", ")[0], "all concurrency 1/4")
	money := report.Buckets[1].Meters[0]
	same(t, "spent", money.Used-money.Reserved, 300_000)
	same(t, "refusals", len(report.Refusals), 1)
	same(t, "the refusal", report.Refusals[0].Source+" "+report.Refusals[0].Reason, "local team:tpm")

	same(t, "all tenants' buckets", askStatus(t, h).BucketCount, 5)
	same(t, "another tenant's refusals", len(askStatus(t, h, "other").Refusals), 0)
}

func TestTheStatusNamesEachBucket(t *testing.T) {
	h := start(t, host.Config{Plugin: withStatus(`{"name":"m","per":["key","model"],"rpd":10},{"name":"s","per":[],"shares":{"a":3},"rpd":100}`)})
	h.Do(post(chatURL, "k", prompt("gpt", 5, ""), "x-team", "b"), nil)
	h.Do(post(chatURL, "k", prompt("made-up", 5, ""), "x-team", "a"), always(failure(404, `{}`)))
	key := "key=" + policy.Digest("k")
	same(t, "one tenant's", levels(askStatus(t, h, "a")), "m a "+key+" model=? rpd 1/10, s rpd 2/100, s a rpd 1/75")
	same(t, "the other's", strings.Split(levels(askStatus(t, h, "b")), ",")[0], "m b "+key+" model=gpt rpd 1/10")
}

func TestTheStatusKeepsTheFullest(t *testing.T) {
	h := start(t, host.Config{Plugin: withStatus(`{"name":"l","tpd":100000}`)})
	for i := range 1000 {
		h.Do(fromTeam(fmt.Sprint("t", i)), always(usage(i*10+10, 0)))
	}
	report := askStatus(t, h)
	same(t, "found and kept", [2]int{int(report.BucketCount), len(report.Buckets)}, [2]int{1000, status.MaxBuckets})
	same(t, "the first and the last", report.Buckets[0].Tenant+" "+report.Buckets[199].Tenant, "t999 t800")
}

func TestTheStatusShowsQueuesAndWhatIsBelievedOfAnAccount(t *testing.T) {
	h := start(t, host.Config{Plugin: withStatus(`{"name":"l","match":{"tenant":"slow"},"rpm":1,"max_wait":"10m"}`)})
	figures := func(remaining string) []string {
		return []string{"x-ratelimit-limit-requests", "600", "x-ratelimit-remaining-requests", remaining, "x-ratelimit-reset-requests", "60s"}
	}
	served := usage(1, 1)
	served.Headers = pairs(figures("240")...)
	for _, key := range []string{"fine", "broke", "busy"} {
		h.Do(chat(key, "x-team", key), always(served))
	}
	h.Advance(time.Second)
	h.Do(chat("broke", "x-team", "broke"), always(failure(429, quotaBody)))
	together(h, 3, chat("busy", "x-team", "busy"), always(failure(429, `{"error":`+socketThrottle+`}`, figures("0")...)))
	for range 3 {
		h.Start(chat("fine", "x-team", "slow"), nil)
	}
	h.Advance(10 * time.Millisecond)

	report := askStatus(t, h)
	same(t, "waiting", [2]int64{report.Waiting, report.Buckets[0].Waiting}, [2]int64{2, 2})
	var beliefs []string
	for _, a := range report.Accounts {
		beliefs = append(beliefs, fmt.Sprint(a.Name, " ", a.Model, " ", a.Belief, " ", a.Headroom[0].Remaining, " ", len(a.Refusals)))
	}
	same(t, "accounts", strings.Join(beliefs, ", "), fmt.Sprintf("%s gpt-4o paced 0 1, %s gpt-4o quota_spent 240 1, %s gpt-4o working 240 0",
		policy.Digest("busy"), policy.Digest("broke"), policy.Digest("fine")))
	paced := report.Accounts[0]
	same(t, "the evidence", paced.Evidence, "it refused 3 of the last 4 calls, and its headers showed a limit as spent")
	same(t, "the rate", fmt.Sprint(paced.Rate, " ", paced.RateUnit, " ", paced.RateFrom), "10 requests stated")
	same(t, "the account's gauge", h.Metric("llmlimit_account_headroom_percent", "account="+policy.Digest("fine")), 40)

	h.Advance(time.Second)
	h.Do(chat("broke", "x-team", "broke"), always(served))
	report = askStatus(t, h, "broke")
	same(t, "its own account after a top-up, and the shared one", fmt.Sprint(len(report.Accounts), " ", report.Accounts[0].Belief), "2 working")
}

func TestTheStatusShowsAPoolsBrokenUpstream(t *testing.T) {
	h := start(t, pooled(threeUpstreams, ","+statusSection))
	for range 20 {
		h.Do(teamChat(), byHost(map[string]host.Response{"ptu": failure(500, "")}))
		h.Advance(100 * time.Millisecond)
	}
	accounts := askStatus(t, h).Accounts
	same(t, "accounts", fmt.Sprint(len(accounts), " ", accounts[0].Name, " ", accounts[0].Belief, " ", accounts[1].Belief), "3 reserved broken working")
}

func TestAFailoverHidesNoCause(t *testing.T) {
	h := start(t, pooled(threeUpstreams, ","+statusSection))
	c := h.Do(teamChat(), always(failure(401, `{"error":{"code":"invalid_api_key","message":"Incorrect API key provided."}}`)))
	expect(t, c, 503)
	same(t, "the log's reason", c.FilterState("llmlimit_reason"), "status-401")
	r := askStatus(t, h).Refusals[0]
	same(t, "the status", r.Account+" "+r.Reason, "reserved status-401")
}

func TestTheStatusShowsTheWholeFleetsUse(t *testing.T) {
	service := &host.RateLimitService{}
	config := strings.Replace(withStatus(`{"name":"l","budget":{"day":1},"rpd":100}`), "{", `{"fleet":{"cluster":"c"},`, 1)
	var h *host.Host
	for seed := range uint64(2) {
		h = start(t, host.Config{Plugin: config, RateLimitService: service, Seed: seed})
		h.Advance(time.Duration(seed) * 20 * time.Second)
		for range 3 {
			expect(t, h.Do(askGPT, aDime), 200)
		}
		h.Advance(20 * time.Second)
	}
	report := askStatus(t, h)
	same(t, "levels", levels(report), "l a rpd 6/100, l a budget/day 600000/1000000")
	same(t, "they are marked", report.Buckets[0].Meters[0].Fleet && report.Buckets[0].Meters[1].Fleet, true)
}

func TestTheStatusHasBounds(t *testing.T) {
	h := start(t, host.Config{Plugin: withStatus(`{"name":"l","rpm":9}`)})
	r := host.Request{URL: statusURL, Headers: pairs("authorization", "Bearer on-call")}
	_, answered := together(h, 10, r, nil)
	same(t, "requests at once", answered, 4)
	for range 10 {
		c := h.Start(r, nil)
		h.Advance(0)
		c.Abort()
	}
	expect(t, h.Do(r, nil), 200)
}
