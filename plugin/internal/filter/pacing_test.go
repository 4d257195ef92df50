package filter_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// sdkTry makes a request one of OpenAI's Python SDK, on a try counted from 0.
func sdkTry(r host.Request, try int) host.Request {
	r.Headers = slices.Concat(r.Headers, pairs("user-agent", "OpenAI/Python 3.77.0", "x-stainless-retry-count", strconv.Itoa(try)))
	return r
}

// spentMinute is a throttle whose headers show 120 requests a minute as used up.
var spentMinute = failure(429, `{"error":{"message":"Rate limit reached.","code":"rate_limit_exceeded"}}`,
	"retry-after", "1", "x-ratelimit-limit-requests", "120", "x-ratelimit-remaining-requests", "0", "x-ratelimit-reset-requests", "1m0s")

// startPacing has the provider refuse a burst of these requests.
func startPacing(h *host.Host, r host.Request) {
	together(h, 20, sdkTry(r, 0), slow(spentMinute, 30*time.Millisecond))
}

func expectPrompt(t *testing.T, what string, c *host.Call) {
	t.Helper()
	c.Wait()
	if !reached(c) || c.Upstream[0].CompleteAt > 5*time.Millisecond {
		t.Errorf("%s was held or refused: status %d after %v", what, c.Status, c.Took)
	}
}

func TestOneRefusalDelaysNoOtherCall(t *testing.T) {
	for name, refusal := range map[string]host.Response{
		"throttle": spentMinute, "a day's wait": failure(503, "gateway error", "retry-after", "86400"),
		"quota": failure(429, quotaBody), "overload": failure(529, ""),
	} {
		inEachInstall(t, host.Config{}, func(t *testing.T, h *host.Host, _ host.Install) {
			h.Do(sdkTry(chat("k"), 0), always(refusal))
			expectPrompt(t, "an SDK's call after a "+name, h.Do(sdkTry(chat("k"), 0), nil))
			expectPrompt(t, "another client's call after a "+name, h.Do(chat("k"), nil))
		})
	}
}

func TestHeadersAloneHoldNoCall(t *testing.T) {
	h, soft := start(t, host.Config{}), usage(1, 1)
	soft.Headers = spentMinute.Headers[1:]
	for range 5 {
		calls, _ := together(h, 40, sdkTry(chat("k"), 0), slow(soft, 100*time.Millisecond))
		for _, c := range calls {
			expectPrompt(t, "a call", c)
		}
	}
}

func TestEveryFirstTryMeetsASpentQuotaItself(t *testing.T) {
	for _, agent := range []string{"OpenAI/Python 3.77.0", "codex_exec/0.177.4", "curl/8"} {
		inEachInstall(t, host.Config{}, func(t *testing.T, h *host.Host, _ host.Install) {
			for range 10 {
				if c := h.Do(chat("k", "user-agent", agent), always(failure(429, quotaBody))); c.Body != quotaBody {
					t.Errorf("%s got %q", agent, c.Body)
				}
			}
			expectPrompt(t, "the first call after a top-up", h.Do(chat("k", "user-agent", agent), nil))
		})
	}
}

func TestAFirstTryWaitsUnderASecondAndItsRetryAsLongAsNeeded(t *testing.T) {
	h := start(t, host.Config{})
	startPacing(h, chat("k"))
	refilledAt := h.Elapsed() + 500*time.Millisecond
	twoASecond := func(r *host.Received) host.Response {
		if h.Elapsed() < refilledAt {
			return slow(spentMinute, 30*time.Millisecond)(r)
		}
		refilledAt += 500 * time.Millisecond
		return usage(1, 1)
	}
	firsts, _ := together(h, 10, sdkTry(chat("k"), 0), twoASecond)
	waits := map[string]bool{}
	for _, c := range firsts {
		if c.Took > time.Second {
			t.Errorf("a first try took %v", c.Took)
		}
		if c.Headers.Get("x-llmlimit-source") == "local" {
			expect(t, c, 429, "x-llmlimit-reason", "pacing", "x-should-retry", "true")
			waits[c.Headers.Get("retry-after-ms")] = true
		}
	}
	if len(waits) < 7 {
		t.Errorf("only %d callers got an appointment of their own", len(waits))
	}
	retries, passed := together(h, 10, sdkTry(chat("k"), 1), twoASecond)
	if last := retries[9]; passed < 7 || last.Took < 3*time.Second {
		t.Errorf("%d retries passed, and the last took %v", passed, last.Took)
	}
}

func TestHeldCallsAreReleasedIfTheProviderAcceptsNothing(t *testing.T) {
	h := start(t, host.Config{})
	startPacing(h, chat("k"))
	retries, _ := together(h, 20, sdkTry(chat("k"), 1), slow(spentMinute, 30*time.Millisecond))
	if last := retries[19]; !reached(last) || last.Took > 4*time.Second {
		t.Errorf("the last retry reached the provider: %v, after %v", reached(last), last.Took)
	}
}

func TestHeldCallsAreReleasedOnceTheProviderProvesToHaveRoom(t *testing.T) {
	h := start(t, host.Config{Workers: 2})
	startPacing(h, chat("k"))
	// At the stated rate these would take 25 s. No answer comes for a minute, so only the want of refusals can show the room.
	calls, passed := together(h, 50, sdkTry(chat("k"), 1), slow(usage(1, 1), time.Minute))
	for _, c := range calls {
		if passed != 50 || c.Upstream[0].CompleteAt > 1500*time.Millisecond {
			t.Fatalf("%d calls passed, one after %v", passed, c.Upstream[0].CompleteAt)
		}
	}
}

func TestADisprovedLimitIsNotBelievedAgainForAWhile(t *testing.T) {
	h := start(t, host.Config{})
	startPacing(h, chat("k"))
	together(h, 50, sdkTry(chat("k"), 1), slow(usage(1, 1), 5*time.Second))
	startPacing(h, chat("k"))
	expectPrompt(t, "a call after the same refusals", h.Do(sdkTry(chat("k"), 1), nil))
	h.Advance(2 * time.Minute)
	startPacing(h, chat("k"))
	if c := h.Do(sdkTry(chat("k"), 1), nil); c.Took < 100*time.Millisecond {
		t.Errorf("two minutes later, a call was held for only %v", c.Took)
	}
}

func TestWhatIsLimitedApartIsPacedApart(t *testing.T) {
	with := func(members string) host.Request { return post(chatURL, "k", prompt("gpt-4o", 10, members)) }
	at := func(url string) host.Request { return post(url, "k", prompt("gpt-4o", 10, "")) }
	const vertex = "https://aiplatform.googleapis.com/v1/projects/%s/locations/global/publishers/google/models/gemini-3-pro:generateContent"
	for name, c := range map[string]struct {
		refused, other host.Request
		apart          bool
	}{
		"speed":        {with(`"speed":"fast",`), with(""), true},
		"service tier": {with(`"service_tier":"flex",`), with(`"service_tier":"auto",`), true},
		"workspace":    {chat("k", "anthropic-workspace-id", "a"), chat("k", "anthropic-workspace-id", "b"), true},
		"project":      {at(fmt.Sprintf(vertex, "a")), at(fmt.Sprintf(vertex, "b")), true},
		"path prefix":  {at("https://api.openai.com/a/v1/chat/completions"), at("https://api.openai.com/b/v1/chat/completions"), true},
		"usual tier":   {with(`"service_tier":"default",`), with(""), false},
		"endpoint":     {with(""), at("https://api.openai.com/v1/responses"), false},
	} {
		h := start(t, host.Config{})
		startPacing(h, c.refused)
		if other := h.Do(sdkTry(c.other, 1), nil); other.Status != 200 || c.apart != (other.Took < 5*time.Millisecond) {
			t.Errorf("%s: the other call got %d after %v", name, other.Status, other.Took)
		}
	}
}

func TestOneEndUsersThrottleDelaysNoOther(t *testing.T) {
	h, refusal := start(t, host.Config{}), spentMinute
	refusal.Body = `{"error":{"message":"Rate limit exceeded for end_user: first. Limit type: requests.","code":"429"}}`
	together(h, 20, sdkTry(chat("k"), 0), slow(refusal, 30*time.Millisecond))
	expectPrompt(t, "another user's call", h.Do(sdkTry(chat("k"), 1), nil))
}

func TestPatienceIsLearnedFromCallersThatHangUp(t *testing.T) {
	h := start(t, host.Config{})
	refusing := slow(spentMinute, 30*time.Millisecond)
	burst := func(agent string) (calls []*host.Call) {
		startPacing(h, chat("k"))
		for range 12 {
			calls = append(calls, h.Start(chat("k", "user-agent", agent), refusing))
		}
		return calls
	}
	first := burst("impatient/1")
	h.Advance(1500 * time.Millisecond)
	for _, c := range first[9:] {
		if c.Done {
			t.Fatal("the last calls were not held")
		}
		c.Abort()
	}
	h.Advance(time.Minute)
	for agent, isHeld := range map[string]bool{"impatient/1": false, "patient/1": true} {
		if took := burst(agent)[11].Wait().Took; isHeld != (took > time.Second) {
			t.Errorf("%s's last call took %v", agent, took)
		}
		h.Advance(time.Minute)
	}
}

func TestHintsLoseNothing(t *testing.T) {
	forbidden := failure(429, spentMinute.Body, "retry-after", "7", "x-should-retry", "false")
	spentPlan := failure(429, quotaBody, "retry-after", "13872")
	inEachInstall(t, host.Config{}, func(t *testing.T, h *host.Host, _ host.Install) {
		expect(t, h.Do(sdkTry(chat("a"), 0), always(forbidden)), 429, "x-should-retry", "false", "retry-after", "7", "retry-after-ms", "")
		expect(t, h.Do(sdkTry(chat("b"), 0), always(failure(503, "", "x-should-retry", "False"))), 503, "x-should-retry", "False")
		expect(t, h.Do(chat("c", "user-agent", "python-urllib3/2.5.0"), always(failure(429, spentMinute.Body, "retry-after", "180"))), 429, "retry-after", "180")
		expect(t, h.Do(chat("e"), always(failure(429, spentMinute.Body, "retry-after", "30", "retry-after-ms", "2000"))), 429, "retry-after", "30", "retry-after-ms", "2000")
		expect(t, h.Do(chat("d", "user-agent", "python-urllib3/2.5.0"), always(spentPlan)), 429, "retry-after", "13872", "x-should-retry", "false")
	})
}

func TestAnUnknownClientKeepsItsOwnBackoffWhenRefusalsGoOn(t *testing.T) {
	h := start(t, host.Config{})
	overloaded := always(failure(529, ""))
	expect(t, h.Do(chat("k"), overloaded), 529, "retry-after", "1")
	h.Advance(time.Second)
	expect(t, h.Do(chat("k"), overloaded), 529, "x-should-retry", "true", "retry-after", "")
}

func TestOurOwnLimitAnswersTheRetriesOfACallThatItRefused(t *testing.T) {
	for _, limit := range []string{`{"name":"ours","rpd":1}`, `{"name":"ours","rpm":1}`} {
		h := start(t, limits(limit))
		h.Do(chat("k"), nil)
		for try := range 3 {
			if c := h.Do(sdkTry(chat("k"), try), nil); c.Status != 429 || !strings.Contains(c.Body, "ours") {
				t.Errorf("%s, try %d: status %d, %s", limit, try, c.Status, c.Body)
			}
		}
	}
}
