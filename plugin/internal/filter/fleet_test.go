package filter_test

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

const fleetPrices = `"fleet": {"cluster": "ratelimit"}, "tenant": "header:x-team", "prices": {
	"gpt-4o": {"input": 2.5, "cache_read": 1.25, "output": 10},
	"claude-*": {"input": 3, "cache_read": 0.3, "cache_write": 3.75, "output": 15},
	"o3": {"input": 2, "output": 8, "reasoning": 4},
	"dall-e-3": {"image": 0.04},
	"local": {"input": 0, "output": 0}}`

func fleetWith(limit string) string {
	return `{` + fleetPrices + `, "limits": [{"name": "team", ` + limit + `}]}`
}

func fromTeam(team string) host.Request { return chat("key", "x-team", team) }

// aCent is an answer that costs one from gpt-4o.
var aCent = always(usage(2000, 500))

func TestReplicasShareALimit(t *testing.T) {
	for _, install := range installs {
		t.Run(install.String(), func(t *testing.T) {
			service := &host.RateLimitService{Latency: 20 * time.Millisecond}
			var replicas []*host.Host
			for seed := range uint64(2) {
				replicas = append(replicas, start(t, host.Config{
					Plugin: fleetWith(`"rpd": 20`), Install: install, Workers: 2, Seed: seed, RateLimitService: service,
				}))
			}
			for range 12 {
				expect(t, replicas[0].Do(fromTeam("a"), nil), 200)
			}
			replicas[0].Advance(15 * time.Second)
			replicas[1].Advance(replicas[0].Elapsed())
			expect(t, replicas[1].Do(fromTeam("a"), nil), 200, "x-ratelimit-limit-requests", "20", "x-ratelimit-remaining-requests", "7")
			if _, passed := together(replicas[1], 30, fromTeam("a"), nil); passed != 7 {
				t.Errorf("%d more passed, want 7", passed)
			}
			refused := replicas[1].Do(fromTeam("a"), nil)
			expect(t, refused, 429, "x-llmlimit-reason", "team:rpd", "x-ratelimit-remaining-requests", "0")
			near(t, "the wait", time.Duration(number(t, refused, "x-llmlimit-wait-ms"))*time.Millisecond, 72*time.Minute, 30*time.Second)
			expect(t, replicas[1].Do(fromTeam("b"), nil), 200)
		})
	}
}

func TestScopeProxyStaysLocal(t *testing.T) {
	service := &host.RateLimitService{}
	for range 2 {
		h := start(t, host.Config{Plugin: fleetWith(`"rpd": 5, "scope": "proxy"`), RateLimitService: service})
		if n := untilRefused(t, h, fromTeam("a"), nil); n != 5 {
			t.Errorf("%d passed, want 5", n)
		}
		for key := range service.Counters(h.Now()) {
			if !strings.Contains(key, "_clock_") && !strings.Contains(key, "_check-") {
				t.Errorf("the service has more than the clock: %s", key)
			}
		}
	}
}

func TestWithoutAFleetNothingIsCalled(t *testing.T) {
	service := &host.RateLimitService{}
	h := start(t, host.Config{Plugin: `{"limits": [{"name": "l", "rpm": 5}]}`, RateLimitService: service})
	h.Do(chat("key"), nil)
	h.Advance(time.Minute)
	if service.Calls() != 0 {
		t.Errorf("%d calls to the service", service.Calls())
	}
}

func TestOnlyDigestsLeaveTheProxy(t *testing.T) {
	const secret, team = "sk-MARKED-credential-0123456789", "marked-team"
	service := &host.RateLimitService{}
	h := start(t, host.Config{Plugin: fleetWith(`"rpm": 60, "budget": {"month": 5}, "per": ["key", "tenant", "model"]`), RateLimitService: service})
	expect(t, h.Do(chat(secret, "x-team", team), aCent), 200)
	name := regexp.MustCompile(`^llmlimit_(second|minute|day|month|year)_(clock|check-\d+|[0-9a-f]{32}(-\d+-\d+)?-[a-z]\d+)_\d+$`)
	counters, keyDigest := service.Counters(h.Now()), fmt.Sprintf("%x", sha256.Sum256([]byte(secret)))[:16]
	for key := range counters {
		if !name.MatchString(key) || strings.Contains(key, keyDigest) {
			t.Errorf("the service was sent %q", key)
		}
	}
	if len(counters) < 10 {
		t.Errorf("only %d counters", len(counters))
	}
	for key, value := range h.SharedData() {
		if text := strings.ToLower(key + value); strings.Contains(text, "marked") {
			t.Errorf("shared data has %q", text)
		}
	}
}

func TestASpentBudgetIsAQuotaUntilItIsRaised(t *testing.T) {
	inEachInstall(t, host.Config{Plugin: fleetWith(`"budget": {"day": 0.2, "month": 100}`), Workers: 2}, func(t *testing.T, h *host.Host, _ host.Install) {
		if n := untilRefused(t, h, fromTeam("a"), aCent); n != 20 {
			t.Errorf("%d passed, want 20", n)
		}
		refused := h.Do(fromTeam("a"), aCent)
		expect(t, refused, 429, "x-llmlimit-class", "quota", "x-llmlimit-reason", "team:budget/day", "x-should-retry", "false", "retry-after", "")
		if want := `for tenant \"a\" on budget/day: Limit 0.2, Spent 0.2.`; !strings.Contains(refused.Body, want) || reached(refused) {
			t.Errorf("the body is %s, want %s in it", refused.Body, want)
		}
		// What costs nothing is not stopped.
		expect(t, h.Do(post(chatURL, "key", prompt("local", 10, ""), "x-team", "a"), aCent), 200)
		expect(t, h.Do(host.Request{Method: "GET", URL: "https://api.openai.com/v1/models", Headers: pairs("x-team", "a")}, nil), 200)

		h.Advance(6 * time.Second)
		for _, m := range []struct {
			name, meter string
			want        int64
		}{
			{"budget_spent_micros", "budget/day", 200_000}, {"budget_spent_micros", "budget/month", 200_000},
			{"budget_micros", "budget/month", 100e6}, {"used_total", "money", 200_000},
		} {
			if got := h.Metric("llmlimit_"+m.name, "limit=team", "tenant=a", "meter="+m.meter); got != m.want {
				t.Errorf("%s of %s is %d, want %d", m.name, m.meter, got, m.want)
			}
		}

		if err := h.Reload(fleetWith(`"budget": {"day": 0.2, "month": 100}, "overrides": {"a": {"budget": {"day": 0.25}}}`)); err != nil {
			t.Fatal(err)
		}
		if n := untilRefused(t, h, fromTeam("a"), aCent); n != 5 {
			t.Errorf("%d passed after the raise, want 5", n)
		}
	})
}

func TestWhatACallCostsInMoney(t *testing.T) {
	const images = "https://api.openai.com/v1/images/generations"
	h := start(t, host.Config{Plugin: fleetWith(`"budget": {"day": 100}, "count": "provider"`)})
	for i, c := range []struct {
		url, body string
		answer    host.Response
		micros    int64
	}{
		{chatURL, prompt("GPT-4o", 10, ""), usage(1000, 100), 3500},
		{chatURL, prompt("gpt-4o", 10, ""), failure(200, `{"usage":{"prompt_tokens":1000,"completion_tokens":0,"prompt_tokens_details":{"cached_tokens":800}}}`), 1500},
		{chatURL, prompt("o3", 10, ""), failure(200, `{"usage":{"prompt_tokens":10,"completion_tokens":300,"completion_tokens_details":{"reasoning_tokens":200}}}`), 1620},
		{messagesURL, prompt("claude-sonnet-4", 10, ""), failure(200,
			`{"usage":{"input_tokens":10,"cache_read_input_tokens":10,"cache_creation_input_tokens":100,"output_tokens":20}}`), 708},
		{images, `{"model":"dall-e-3","prompt":"a cat","n":2}`, failure(200, `{"data":[{},{}]}`), 80_000},
		{chatURL, prompt("gpt-4o", 10, ""), failure(400, `{"error":{"message":"no"}}`), 0},
		{chatURL, prompt("gpt-4o", 10, ""), failure(500, `{}`), 0},
	} {
		team := fmt.Sprint("t", i)
		expect(t, h.Do(post(c.url, team, c.body, "x-team", team), always(c.answer)), c.answer.Status)
		if got := h.Metric("llmlimit_budget_spent_micros", "tenant="+team); got != c.micros {
			t.Errorf("%s answered by %s cost %d micros, want %d", c.body, c.answer.Body, got, c.micros)
		}
	}

	for url, body := range map[string]string{
		chatURL:       prompt("gpt-unpriced", 10, ""),
		chatURL + "?": prompt("dall-e-3", 10, ""), // its price says nothing of tokens
		images:        `{"prompt":"a cat"}`,
	} {
		c := h.Do(post(url, "key", body), nil)
		expect(t, c, 429, "x-llmlimit-class", "quota", "x-llmlimit-reason", "team:no_price", "x-should-retry", "false")
		if reached(c) {
			t.Errorf("%s reached the provider", body)
		}
	}
}

// Such a call cannot be held at its end, so it asks for its lease on an estimate.
func TestALargeBodyMeetsASpentBudget(t *testing.T) {
	service := &host.RateLimitService{Latency: 5 * time.Millisecond}
	config := host.Config{Plugin: fleetWith(`"budget": {"day": 0.01}`), RateLimitService: service, BufferLimit: 32 << 10}
	first := start(t, config)
	first.Do(fromTeam("a"), aCent)
	first.Advance(time.Second)
	text := fmt.Sprintf("%q", strings.Repeat("word ", 40_000))
	for _, body := range []string{
		`{"model":"gpt-4o","messages":[{"content":` + text + `}]}`,
		`{"messages":[{"content":` + text + `}],"model":"gpt-4o"}`,
	} {
		inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
			large := func(team string) host.Request {
				r := post(chatURL, "key", "", "x-team", team)
				r.Chunks = host.Split(body, 8<<10)
				return r
			}
			expect(t, h.Do(large("a"), aCent), 429, "x-llmlimit-class", "quota", "x-llmlimit-reason", "team:budget/day")
			if c := h.Do(large(t.Name()), aCent); c.Status != 200 || c.Upstream[0].Body != body {
				t.Errorf("another team's call got %d, or its body changed", c.Status)
			}
		})
	}
}

func TestTrafficOutlastsTheService(t *testing.T) {
	for name, broken := range map[string]*host.RateLimitService{"down": {Down: true}, "slow": {Latency: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			service := &host.RateLimitService{}
			h := start(t, host.Config{Plugin: fleetWith(`"rpm": 100, "budget": {"day": 1}`), RateLimitService: service, MainThread: true})
			health := func(want int64) {
				t.Helper()
				if got := h.Metric("llmlimit_fleet_up", "plugin=default"); got != want {
					t.Errorf("llmlimit_fleet_up is %d, want %d", got, want)
				}
			}
			h.Advance(time.Second)
			health(1)
			service.Down, service.Latency = broken.Down, broken.Latency
			for i := range 30 {
				c := h.Do(fromTeam("a"), aCent)
				expect(t, c, 200)
				if c.Took > 510*time.Millisecond || i > 0 && c.Took > 5*time.Millisecond {
					t.Errorf("call %d took %v", i, c.Took)
				}
			}
			health(0)
			if h.Metric("llmlimit_fleet_unleased_total") != 30 || !strings.Contains(fmt.Sprint(h.Logs()), `"ratelimit" counts as down`) {
				t.Errorf("nothing tells of the outage; log: %v", h.Logs())
			}
			service.Down, service.Latency = false, 0
			h.Advance(30 * time.Second)
			health(1)

			other := start(t, host.Config{Plugin: fleetWith(`"budget": {"day": 1}`), RateLimitService: service, Start: h.Now()})
			other.Do(fromTeam("a"), aCent)
			if got := other.Metric("llmlimit_budget_spent_micros"); got != 310_000 {
				t.Errorf("another replica finds %d micros spent, want 310000", got)
			}
		})
	}
}

func TestEachOutageIsLogged(t *testing.T) {
	service := &host.RateLimitService{}
	h := start(t, host.Config{Plugin: fleetWith(`"rpm": 1000`), RateLimitService: service})
	outages := func(n int, lasts time.Duration) (logged int) {
		for i := range 2 * n {
			service.Down = i%2 == 0
			h.Do(fromTeam(fmt.Sprint(h.Elapsed())), nil)
			h.Advance(lasts)
		}
		return strings.Count(fmt.Sprint(h.Logs()), "counts as down")
	}
	if logged := outages(3, 20*time.Second); logged != 3 {
		t.Errorf("%d of 3 outages were logged: %v", logged, h.Logs())
	}
	if logged := outages(100, time.Second); logged > 3+20+7 {
		t.Errorf("a service that comes and goes was logged %d times", logged)
	}
}

func TestOnFailureRefuse(t *testing.T) {
	plugin := strings.Replace(fleetWith(`"rpm": 100`), `"cluster"`, `"on_failure": "refuse", "cluster"`, 1)
	h := start(t, host.Config{Plugin: plugin, RateLimitService: &host.RateLimitService{Down: true}})
	expect(t, h.Do(fromTeam("a"), nil), 429, "x-llmlimit-reason", "team:unavailable", "x-should-retry", "true")
}

// Waiting for a lease is never the reason for a refusal.
func TestACallThatCannotWaitForItsLeasePasses(t *testing.T) {
	plugin := strings.Replace(fleetWith(`"rpm": 100`), `"fleet"`, `"queue": {"calls": 0}, "fleet"`, 1)
	inEachInstall(t, host.Config{Plugin: plugin}, func(t *testing.T, h *host.Host, _ host.Install) {
		expect(t, h.Do(fromTeam("a"), nil), 200)
	})
}

func TestAShadowBudgetCountsAndRefusesNothing(t *testing.T) {
	h := start(t, host.Config{Plugin: fleetWith(`"budget": {"day": 0.05}, "shadow": true`), RateLimitService: &host.RateLimitService{Latency: 50 * time.Millisecond}})
	for range 10 {
		if c := h.Do(fromTeam("a"), aCent); c.Status != 200 || c.Took > 5*time.Millisecond {
			t.Errorf("status %d after %v", c.Status, c.Took)
		}
		h.Advance(time.Second)
	}
	if got := h.Metric("llmlimit_refusals_total", "source=shadow", "class=quota"); got != 5 {
		t.Errorf("%d would have been refused, want 5", got)
	}
}

func BenchmarkLeasedCall(b *testing.B) {
	const meters = `"rpm": 1e9, "tpm": 1e12`
	for _, c := range [][2]string{
		{"scope proxy", meters + `, "scope": "proxy"`}, {"fleet", meters}, {"fleet and budget", meters + `, "budget": {"month": 1e8}`},
	} {
		b.Run(c[0], func(b *testing.B) {
			h, request := start(b, host.Config{Plugin: fleetWith(c[1])}), fromTeam("a")
			h.Do(request, aCent)
			for b.Loop() {
				h.Do(request, aCent)
				h.Advance(time.Millisecond)
			}
		})
	}
}
