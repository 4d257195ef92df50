package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

var cachedAnswer = failure(200, `{"usage":{"input_tokens":500,"cache_read_input_tokens":90000,"output_tokens":500}}`)

func TestTwentyWarmAgentsRunAtOnce(t *testing.T) {
	body := prompt("claude-sonnet-4", 90_000, `"max_tokens":32000,`)
	modelFirst := `{"model":"claude-sonnet-4","max_tokens":32000,` + prompt("claude-sonnet-4", 90_000, "")[1:]
	for name, c := range map[string]struct {
		config host.Config
		body   string
		want   int
	}{
		"whole":           {limits(`{"name":"l","tpm":200000}`), body, 20},
		"in nested ones":  {limits(`{"name":"all","per":[],"tpd":5000000},{"name":"l","itpm":200000,"otpm":80000}`), body, 20},
		"on an estimate":  {host.Config{Plugin: `{"limits":[{"name":"l","tpm":200000,"max_wait":"1s"}]}`, BufferLimit: 32 << 10}, modelFirst, 20},
		"model last":      {host.Config{Plugin: `{"limits":[{"name":"l","tpm":200000,"max_wait":"1m"}]}`, BufferLimit: 32 << 10}, body, 20},
		"in a fleet":      {host.Config{Plugin: fleetWith(`"tpm":200000,"budget":{"day":20}`)}, body, 20},
		"a small budget":  {host.Config{Plugin: fleetWith(`"tpm":200000,"budget":{"day":10}`)}, body, 20},
		"reserve: max":    {limits(`{"name":"l","tpm":200000,"reserve":"max"}`), body, 1},
		"count: provider": {limits(`{"name":"l","tpm":200000,"count":"provider"}`), body, 2},
	} {
		t.Run(name, func(t *testing.T) {
			h, r := start(t, c.config), post(messagesURL, "k", "")
			r.Chunks = host.Split(c.body, 16<<10)
			for range 2 {
				expect(t, h.Do(r, slow(cachedAnswer, 6*time.Second)), 200)
			}
			h.Advance(time.Minute)
			for range 3 {
				began := h.Elapsed()
				if _, passed := together(h, 20, r, slow(cachedAnswer, 6*time.Second)); passed != c.want || h.Elapsed()-began > 7*time.Second {
					t.Fatalf("%d of 20 passed in %v, want %d at once", passed, h.Elapsed()-began, c.want)
				}
			}
		})
	}
}

func TestCallsOnAStoredConversationDoNotAllPassOneCheck(t *testing.T) {
	r := post("https://api.openai.com/v1/responses", "k", `{"model":"gpt-4o","previous_response_id":"resp_1","input":"Go on."}`)
	answer := slow(failure(200, `{"usage":{"input_tokens":40000,"output_tokens":100,"total_tokens":40100}}`), time.Second)
	for plugin, want := range map[string]int{`{"limits":[{"name":"l","tpm":200000}]}`: 3, fleetWith(`"budget":{"day":0.5}`): 4} {
		h := start(t, host.Config{Plugin: plugin, Workers: 2})
		h.Do(r, answer)
		h.Advance(time.Minute)
		if _, passed := together(h, 20, r, answer); passed != want {
			t.Errorf("%s: %d of 20 passed, want %d", plugin, passed, want)
		}
	}
}

func TestWhatIsOnlyReservedIsAThrottle(t *testing.T) {
	large := post(chatURL, "k", prompt("gpt-4o", 10, `"max_tokens":100000,`))
	for _, limit := range []string{`"budget":{"day":1}`, `"tpd":100000`, `"tpd":100000,"scope":"proxy"`} {
		h := start(t, host.Config{Plugin: fleetWith(limit), Workers: 2})
		h.Start(large, slow(usage(10, 10), 5*time.Minute))
		for range 9 {
			h.Advance(30 * time.Second)
			c := h.Do(chat("k", "user-agent", "OpenAI/Python 2.8.1"), nil)
			expect(t, c, 429, "x-llmlimit-class", "throttle", "x-should-retry", "true")
			if !strings.Contains(c.Body, "Calls in progress hold") || number(t, c, "x-llmlimit-wait-ms") > 60_000 {
				t.Fatalf("%s: after %v: %s", limit, h.Elapsed(), c.Body)
			}
		}
		h.Advance(time.Minute)
		expect(t, h.Do(chat("k"), nil), 200)
	}
}

func TestShadowCountsAllRealUse(t *testing.T) {
	aDollar := always(usage(0, 100_000))
	for _, limit := range []string{`"budget":{"day":2}`, `"budget":{"day":100},"rpd":2`} {
		h := start(t, host.Config{Plugin: fleetWith(limit + `,"shadow":true`), Workers: 2})
		for range 20 {
			expect(t, h.Do(fromTeam("a"), aDollar), 200)
			h.Advance(time.Second)
		}
		used, spent := h.Metric("llmlimit_used_total", "meter=money"), h.Metric("llmlimit_budget_spent_micros")
		if refused := h.Metric("llmlimit_refusals_total", "source=shadow"); used/1e4 != 2000 || spent/1e4 != 2000 || refused != 18 {
			t.Errorf("%s: %d micros used, %d spent, and %d calls would have been refused", limit, used, spent, refused)
		}
	}
	// Calls that would have been refused put the bucket in no debt, so the share of them stays true.
	h := start(t, limits(`{"name":"l","tpm":60000,"burst":{"tpm":2000},"shadow":true},{"name":"other","rpd":1000,"shadow":true}`))
	for range 200 {
		h.Do(chat("k"), always(usage(500, 500)))
		h.Advance(500 * time.Millisecond)
	}
	tokens, requests := h.Metric("llmlimit_used_total", "meter=tokens"), h.Metric("llmlimit_used_total", "meter=requests")
	if refused := h.Metric("llmlimit_refusals_total", "source=shadow"); tokens != 200_000 || requests != 200 || refused < 97 || refused > 101 {
		t.Errorf("at twice the limit: %d tokens, %d requests, %d of 200 refused", tokens, requests, refused)
	}
}

func TestLetterCaseGivesNoSecondBucket(t *testing.T) {
	for _, limit := range []string{`"rpd":2`, `"rpd":2,"per":["header:x-team"]`, `"rpd":2,"per":["tenant","model"]`, `"budget":{"day":0.02}`} {
		service := &host.RateLimitService{}
		for i, team := range []string{"Équipe", "ÉQUIPE", "équipe"} { // each on a replica of its own
			h := start(t, host.Config{Plugin: fleetWith(limit), RateLimitService: service, Seed: uint64(i)})
			if c := h.Do(fromTeam(team), aCent); (c.Status == 200) != (i < 2) {
				t.Errorf("%s: %s got %d", limit, team, c.Status)
			}
			h.Advance(15 * time.Second)
		}
	}
	h := start(t, host.Config{Plugin: `{"tenant":"header:x-team","limits":[{"name":"l","per":[],"rpm":600,"shares":{"*":1}}]}`})
	passed := map[bool]int{}
	for i := range 3000 {
		team := []string{"a", "bc", "a", "Bc", "a", "bC", "a", "BC"}[i%8]
		if h.Do(fromTeam(team), nil).Status == 200 && i >= 1000 {
			passed[team == "a"]++
		}
		h.Advance(25 * time.Millisecond)
	}
	if passed[false] > passed[true]*11/10 || h.Metric("llmlimit_used_total", "tenant=Bc") != 0 {
		t.Errorf("four spellings of one tenant passed %d calls, and another tenant %d", passed[false], passed[true])
	}
}

func TestADoubtfulModelCannotChooseItsBucket(t *testing.T) {
	filler := fmt.Sprintf("%q", strings.Repeat("word ", 40_000))
	for _, plugin := range []string{`{"limits":[{"name":"l","per":["model"],"rpd":1,"max_wait":"1s"}]}`, fleetWith(`"per":["key","model"],"rpd":1`)} {
		inEachInstall(t, host.Config{Plugin: plugin, BufferLimit: 32 << 10}, func(t *testing.T, h *host.Host, _ host.Install) {
			expect(t, h.Do(post(chatURL, "k", `{"model":"dear","Model":"a"}`), nil), 200)
			for _, body := range []string{
				`{"model":"dear","model":"b"}`, `{"model":"c","x":NaN,"model":"dear"}`, `{"model":"dear","MODEL":""}`,
				`{"model":"d","messages":[{"content":` + filler + `}],"model":"dear","Model":"d"}`,
			} {
				r := post(chatURL, "k", "")
				r.Chunks = host.Split(body, 8<<10)
				if c := h.Do(r, nil); c.Status != 429 || reached(c) {
					t.Errorf("%.50s got %d", body, c.Status)
				}
			}
			expect(t, h.Do(post(chatURL, "k", `{"model":"d"}`), nil), 200)
		})
	}
}

func TestSmallCallsDoNotHideWhatAStoredConversationCosts(t *testing.T) {
	h := start(t, limits(`{"name":"l","tpm":200000}`))
	continued := post(responsesURL, "k", `{"model":"m","previous_response_id":"r","input":"Go on."}`)
	small, dear := post(responsesURL, "k", `{"model":"m","input":"Go on."}`), slow(usage(40_000, 100), time.Second)
	h.Do(continued, dear)
	h.Advance(time.Minute)
	if _, passed := together(h, 20, small, slow(usage(10, 100), time.Second)); passed != 20 {
		t.Errorf("%d of 20 small calls passed", passed)
	}
	if _, passed := together(h, 20, continued, dear); passed != 3 {
		t.Errorf("%d of 20 calls on the conversation passed, want 3", passed)
	}
}

func TestATenantsSpellingsShareOneTurn(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"tenant":"header:x-team","limits":[{"name":"l","per":[],"rpm":60,"burst":{"rpm":1},"max_wait":"1m"}]}`})
	var order []string
	note := func(r *host.Received) host.Response {
		order = append(order, r.Headers.Get("x-team"))
		return usage(1, 1)
	}
	for _, team := range []string{"first", "abc", "Abc", "aBc", "abC", "other"} {
		h.Start(fromTeam(team), note)
		h.Advance(10 * time.Millisecond)
	}
	h.Advance(time.Minute)
	if got := strings.Join(order, " "); got != "first abc other Abc aBc abC" {
		t.Errorf("the order was %s", got)
	}
}
