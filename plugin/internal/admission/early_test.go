package admission

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
)

func TestHeadersDecideOnlyTheLimitsThatNeedNoBody(t *testing.T) {
	for meters, want := range map[string]string{
		`"rpm": 1`:                                "l:rpm",
		`"concurrency": 1`:                        "l:concurrency",
		`"rpm": 1, "max_wait": "1m"`:              "waits",
		`"rpm": 1, "tpm": 9000`:                   "passes",
		`"rpm": 1, "per": ["model"]`:              "passes",
		`"rpm": 1, "match": {"model": ["gpt-*"]}`: "passes",
	} {
		p := newProxy(t, limited(meters))
		first := p.open(0).ask(Headers, wire.Request{})
		equal(t, meters+": the second call's headers", p.open(1).ask(Headers, wire.Request{}).outcome(), want)
		equal(t, meters+": the first call's body", first.ask(WholeBody, small).outcome(), "passes")
	}
}

func TestHeadersThatCannotWaitLeaveTheDecisionToTheBody(t *testing.T) {
	p := newProxy(t, limited(`"rpm": 1, "max_wait": "1m"`))
	p.send(small)
	c := p.open(0)
	c.cannotWait = true
	equal(t, "the headers", c.ask(Headers, wire.Request{}).outcome(), "passes")
	equal(t, "calls in the queue", p.workers[0].queue.Len(), 0)
	equal(t, "the body", c.ask(WholeBody, small).outcome(), "l:rpm")
}

func TestWhenTheRestOfABodyMayLeadToAWait(t *testing.T) {
	const ofModel = `"tpm": 9, "max_wait": "1s", "match": {"model": "gpt-4o"}`
	for _, c := range []struct {
		limit, model string
		want         bool
	}{
		{ofModel, "GPT-4o", true},
		{ofModel, "", true},
		{ofModel, "o3", false},
		{`"tpm": 9`, "", false},
		{`"tpm": 9, "max_wait": "1s", "shadow": true`, "", false},
		{`"tpm": 9, "max_wait": "1s", "match": {"tenant": "b"}`, "", false},
	} {
		call := newProxy(t, limited(c.limit)).open(0)
		equal(t, c.limit+" for "+c.model, call.MayWait(&call.facts, c.model, start), c.want)
	}
}

func TestAnEstimateScalesThePromptAndGuessesTheRestFromTheKeysLastTrouble(t *testing.T) {
	p := newProxy(t, limited(`"per": ["model"], "tpm": 600, "max_wait": "1s"`))
	first := p.send(small)
	equal(t, "a call in trouble", p.send(small).outcome(), "l:tpm")
	first.end(Ending{})
	c := p.open(0).ask(Estimate, wire.Request{InputTokens: 30, Bytes: small.Bytes / 4})
	equal(t, "left after 120 tokens and the last max_tokens", p.left().tokens, 80)
	equal(t, "the model that the policy sees", c.facts.Model, "")
	c.ask(WholeBody, with(small, func(r *wire.Request) { r.Model = "o3" }))
	equal(t, "left for the guessed model", p.left().tokens, 600)
	equal(t, "left for the real one", p.leftOf(0, "o3").tokens, 100)
}

func TestAnEstimateNeverRefuses(t *testing.T) {
	p := newProxy(t, limited(`"tpm": 600, "max_wait": "1s"`))
	p.send(small)
	c := p.open(0).ask(Estimate, small)
	equal(t, "the estimate", c.outcome(), "passes")
	equal(t, "left", p.left().tokens, 100)
	equal(t, "the whole body", c.ask(WholeBody, small).outcome(), "l:tpm")
}

func TestACallOfUnknownModelWaitsForALimitThatItCouldPass(t *testing.T) {
	p := newProxy(t, `"limits": [{"name": "closed", "match": {"model": "o3"}, "rpm": 0, "max_wait": "5s"},
		{"name": "open", "match": {"model": "gpt-4o"}, "rps": 1, "max_wait": "5s"}]`)
	p.send(small)
	equal(t, "the estimate", p.open(0).ask(Estimate, wire.Request{}).outcome(), "waits")
}

func TestACallThatHasWaitedKeepsItsTurnThoughItProvesLarger(t *testing.T) {
	p := newProxy(t, limited(`"tps": 500, "max_wait": "5s"`))
	p.send(small)
	c := p.open(0).ask(Estimate, with(small, func(r *wire.Request) { r.MaxTokens = 150 }))
	equal(t, "the estimate", c.outcome(), "waits")
	p.advance(600 * time.Millisecond)
	c.cannotWait = true
	equal(t, "the whole body", c.ask(WholeBody, small).outcome(), "passes")
	equal(t, "the next call's wait, behind its debt", p.send(small, "x-stainless-timeout", "1").decision.Refusal.Wait.Round(time.Millisecond), 1400*time.Millisecond)
}

var models = []string{"gpt-4o", "o3"}

func randomBody(random *rand.Rand) wire.Request {
	return wire.Request{Model: models[random.IntN(2)], InputTokens: 1 + random.Int64N(900), MaxTokens: 300 * random.Int64N(3), Choices: 1, Bytes: small.Bytes}
}

// randomStart is part of a body, and may show anything.
func randomStart(random *rand.Rand) wire.Request {
	part := randomBody(random)
	part.Bytes = small.Bytes / (1 + random.Int64N(3))
	if random.IntN(2) == 0 {
		part.Model = ""
	}
	return part
}

func TestAnEstimateAndThenTheWholeBodyChargeWhatTheWholeBodyAloneWould(t *testing.T) {
	base := newProxy(t, `"limits": [
		{"name": "team", "rpm": 18, "tpm": 12000, "concurrency": 5, "max_wait": "1ms"},
		{"name": "each", "per": ["model"], "tpm": 6000, "reserve": "max", "max_wait": "1ms"},
		{"name": "one", "match": {"model": "o3"}, "rpm": 8}]`)
	revised, refused := 0, 0
	for seed := uint64(0); seed < 40 && !t.Failed(); seed++ {
		random, direct, early := rand.New(rand.NewPCG(seed, 0)), base.fresh(), base.fresh()
		var inFlight [][2]*call
		for range 40 {
			if len(inFlight) > 0 && random.IntN(2) == 0 {
				ending := used(random.Int64N(900), random.Int64N(300))
				inFlight[0][0].end(ending)
				inFlight[0][1].end(ending)
				inFlight = inFlight[1:]
			} else {
				body, guessed := randomBody(random), early.open(0).ask(Estimate, randomStart(random))
				if guessed.holdsLimits() {
					revised++
				}
				pair := [...]*call{direct.send(body), guessed.ask(WholeBody, body)}
				equal(t, "the outcome", pair[1].decision.Outcome, pair[0].decision.Outcome)
				if pair[0].decision.Outcome == gate.Pass {
					inFlight = append(inFlight, pair)
				} else {
					refused++
					pair[0].leave()
					pair[1].leave()
				}
			}
			for i, l := range base.config.Limits {
				for _, model := range append(models, "") {
					equal(t, "left of "+l.Name+" for "+model, early.leftOf(i, model), direct.leftOf(i, model))
				}
			}
			equal(t, "tokens charged", early.tokensCharged, direct.tokensCharged)
			if t.Failed() {
				t.Fatalf("seed %d", seed)
			}
		}
	}
	if revised < 200 || refused < 50 {
		t.Errorf("%d estimates were revised and %d calls refused, so little was tested", revised, refused)
	}
}
