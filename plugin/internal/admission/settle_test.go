package admission

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
)

const roomy = `"rpm": 10, "tpm": 1000, "concurrency": 1`

func TestWhatEachEndingIsCharged(t *testing.T) {
	stream := with(small, func(r *wire.Request) { r.Stream = true })
	reasoning := with(stream, func(r *wire.Request) { r.Reasoning = wire.ReasoningOn })
	abandoned, cutOff := Ending{Charge: ChargeUsage, Abandoned: true}, Ending{Charge: ChargeUsage, Usage: wire.Usage{Output: 7}}
	for name, c := range map[string]struct {
		body             wire.Request
		ending           Ending
		requests, tokens int64
	}{
		"an answer with usage":          {small, used(120, 30), 1, 150},
		"more than it reserved":         {small, used(600, 300), 1, 900},
		"a stream that is cut off":      {stream, cutOff, 1, 107},
		"reasoning with no usage":       {reasoning, cutOff, 1, 500},
		"reasoning with usage":          {reasoning, used(120, 30), 1, 150},
		"a model that reasons unasked":  {with(stream, func(r *wire.Request) { r.Model = "o3" }), cutOff, 1, 500},
		"an end at the output limit":    {small, answered(`{"choices": [{"message": {"content": "Hi"}, "finish_reason": "length"}]}`), 1, 500},
		"background work":               {with(small, func(r *wire.Request) { r.Background = true }), cutOff, 1, 500},
		"the caller leaves":             {small, abandoned, 1, 500},
		"the caller of a stream leaves": {stream, abandoned, 1, 100},
		"a 4xx that is no refusal":      {small, Ending{Charge: ChargeRequest}, 1, 0},
		"a refusal or a 5xx":            {small, Ending{}, 0, 0},
	} {
		p := newProxy(t, limited(roomy))
		call := p.send(c.body)
		call.end(c.ending)
		call.end(used(1, 1)) // only the first counts
		equal(t, name, p.left(), left{10 - c.requests, 1000 - c.tokens})
		equal(t, name+": counted", p.tokensCharged, c.tokens)
		equal(t, name+": the next call for its slot", p.send(wire.Request{MaxTokens: 1}).outcome(), "passes")
	}
}

func TestAListOfModelsCostsOneRequest(t *testing.T) {
	p := newProxy(t, limited(roomy))
	p.send(wire.Request{}, ":method", "GET", ":path", "/v1/models").end(used(120, 30))
	equal(t, "left", p.left(), left{9, 1000})
}

func TestTheNextCallReservesWhatTheLastCostAndAQuarter(t *testing.T) {
	p := newProxy(t, limited(roomy))
	p.send(small).end(used(40, 80))
	p.advance(time.Minute)
	p.send(small)
	equal(t, "left", p.left().tokens, 850)
}

func TestAReceiptsChargeIsCorrectedOnce(t *testing.T) {
	const (
		path   = "/v1/responses/resp_1"
		queued = `{"id": "resp_1", "object": "response", "status": "queued"}`
		cheap  = `{"id": "resp_1", "object": "response", "status": "completed", "usage": {"input_tokens": 100, "output_tokens": 50}}`
		dear   = `{"id": "resp_1", "object": "response", "status": "completed", "usage": {"input_tokens": 400, "output_tokens": 400}}`
	)
	for name, c := range map[string]struct {
		headers       []string
		answer        string
		after         time.Duration
		left, counted int64
		fetched       int
	}{
		"down":                {nil, cheap, 0, 850, 500, 1},
		"up":                  {nil, dear, 0, 200, 800, 1},
		"by cancelling":       {[]string{":method", "POST", ":path", path + "/cancel"}, cheap, 0, 850, 500, 1},
		"not while queued":    {nil, queued, 0, 500, 500, 0},
		"not by another id":   {[]string{":path", path + "2"}, cheap, 0, 500, 500, 0},
		"not by another host": {[]string{":authority", "api.x.ai"}, cheap, 0, 500, 500, 0},
		"not by another team": {[]string{"x-team", "b"}, cheap, 0, 500, 500, 1},
		"not after a day":     {nil, dear, 24 * time.Hour, 1000, 500, 0},
	} {
		p := newProxy(t, limited(`"per": ["tenant", "model"], "tpm": 1000`))
		p.send(small, ":path", "/v1/responses").end(answered(queued))
		equal(t, name+": left after the receipt", p.left().tokens, 500)
		p.advance(c.after)
		for worker := range p.workers {
			fetch := p.open(worker, append([]string{":method", "GET", ":path", path}, c.headers...)...)
			equal(t, name+": it may fetch a result", MayFetchResult(&fetch.facts), true)
			fetch.FindReceipt(&fetch.facts, p.now)
			fetch.ask(WholeBody, wire.Request{}).end(answered(c.answer))
			equal(t, name+": left", p.left().tokens, c.left)
			equal(t, name+": counted", p.tokensCharged, c.counted)
			equal(t, name+": results", p.resultsFetched, c.fetched)
		}
	}
}

func TestAnAdoptedCallIsChargedAndItsServerKnownForADay(t *testing.T) {
	p := newProxy(t, limited(`"rpm": 1, "tpm": 1000`))
	p.send(small).end(used(50, 50))
	c := p.open(0, ":authority", "sglang.test", ":path", "/generate")
	equal(t, "known before", p.workers[1].KnowsServer(&c.facts, p.now), false)
	c.Adopt(&c.facts, Describe(&c.facts, small), p.now)
	c.end(used(100, 100))
	equal(t, "left, though it had no room", p.left(), left{0, 700})
	equal(t, "known after", p.workers[1].KnowsServer(&c.facts, p.now), true)
	equal(t, "known a day later", p.workers[1].KnowsServer(&c.facts, p.now+24*time.Hour), false)
	equal(t, "another host is known", p.workers[1].KnowsServer(&p.open(0, ":authority", "qr.test", ":path", "/generate").facts, p.now), false)
}
