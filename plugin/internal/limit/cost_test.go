package limit

import (
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

func chat(r wire.Request) Demand {
	return Demand{Request: r, Endpoint: wire.EndpointChat, Spends: true, Generates: true}
}

func media(endpoint wire.Endpoint, r wire.Request) Demand {
	return Demand{Request: r, Endpoint: endpoint, Spends: true}
}

func TestWhatARequestShows(t *testing.T) {
	usual, plain := policy.Accounting{DefaultMaxTokens: 512}, chat(wire.Request{InputTokens: 100, MaxTokens: 400})
	// A cost is requests, tokens, input, output, images, seconds of audio, pages, money and slots.
	for name, c := range map[string]struct {
		accounting policy.Accounting
		demand     Demand
		want       Cost
	}{
		"prompt and max_tokens":   {usual, plain, Cost{1, 500, 100, 400, 0, 0, 0, 0, 1}},
		"no max_tokens":           {usual, chat(wire.Request{InputTokens: 100}), Cost{1, 612, 100, 512, 0, 0, 0, 0, 1}},
		"three choices":           {usual, chat(wire.Request{InputTokens: 100, MaxTokens: 400, Choices: 3}), Cost{1, 1300, 100, 1200, 0, 0, 0, 0, 1}},
		"the larger of the two":   {policy.Accounting{Arrival: policy.ArrivalLarger}, plain, Cost{1, 400, 100, 400, 0, 0, 0, 0, 1}},
		"the prompt alone":        {policy.Accounting{Arrival: policy.ArrivalInput}, plain, Cost{1, 100, 100, 1, 0, 0, 0, 0, 1}},
		"input that holds output": {policy.Accounting{InputHoldsOutput: true}, plain, Cost{1, 500, 500, 400, 0, 0, 0, 0, 1}},
		"a list of models":        {usual, Demand{}, Cost{1, 0, 0, 0, 0, 0, 0, 0, 1}},
		"two images":              {usual, media(wire.EndpointImages, wire.Request{Choices: 2}), Cost{1, 1, 1, 0, 2, 0, 0, 0, 1}},
		"audio of unknown length": {usual, media(wire.EndpointTranscriptions, wire.Request{}), Cost{1, 1, 1, 0, 0, 1, 0, 0, 1}},
		"seven pages":             {usual, media(wire.EndpointOCR, wire.Request{Pages: 7}), Cost{1, 1, 1, 0, 0, 0, 7, 0, 1}},
	} {
		equal(t, name, Reserve(&c.accounting, &c.demand), c.want)
	}
}

func TestWhatAnAnswerCosts(t *testing.T) {
	reported := wire.Usage{Input: 1, CacheRead: 20, CacheWrite: 300, Output: 4000, Reasoning: 50_000, HasInput: true, HasOutput: true}
	for name, c := range map[string]struct {
		limit   string
		history []work
		seen    wire.Usage
		unseen  Unseen
		want    int64
	}{
		"usage leaves out cache reads":      {`"tpm": 1000`, nil, reported, Unseen{}, 54_301},
		"total has them":                    {`"tpm": 1000, "count": "total"`, nil, reported, Unseen{}, 54_321},
		"no usage is an estimate":           {`"tpm": 1000`, nil, wire.Usage{Output: 7}, Unseen{}, 107},
		"unseen output is all it allowed":   {`"tpm": 1000`, []work{small}, wire.Usage{Output: 7}, Unseen{Output: 400}, 500},
		"but no more than the limit":        {`"tpm": 300`, nil, wire.Usage{}, Unseen{Output: 400}, 300},
		"an undelivered answer is as usual": {`"tpm": 1000`, []work{small}, wire.Usage{}, Unseen{Output: 400, Ordinary: true}, 225},
	} {
		p := newProxy(t, c.limit)
		p.warm(c.history...)
		s := p.reserve(0, small)
		equal(t, name, s.r.Cost(&c.seen, &Spend{}, c.unseen, &s.forecast)[policy.UnitTokens], c.want)
	}
}

func TestWhichCallsAPriceCovers(t *testing.T) {
	image := [policy.NumPriceKinds]float64{policy.PriceImage: 1}
	text, anyText := policy.Price{Model: "m", CoversText: true}, policy.Price{Model: "*", CoversText: true}
	for name, c := range map[string]struct {
		price    policy.Price
		endpoint wire.Endpoint
		want     bool
	}{
		"text by the token":               {anyText, wire.EndpointChat, true},
		"text by the piece":               {policy.Price{Model: "m", Of: image}, wire.EndpointChat, false},
		"an image by the piece":           {policy.Price{Model: "*", Of: image}, wire.EndpointImages, true},
		"speech by its own model's token": {text, wire.EndpointSpeech, true},
		"pages by every model's token":    {anyText, wire.EndpointOCR, false},
		"an image on a general endpoint":  {policy.Price{Model: "m", Of: image}, wire.EndpointPredict, true},
		"any model on one":                {policy.Price{Model: "*", Of: image}, wire.EndpointPredict, false},
		"pages by the image":              {policy.Price{Model: "m", Of: image}, wire.EndpointOCR, false},
	} {
		equal(t, name, covers(&c.price, c.endpoint), c.want)
	}
}
