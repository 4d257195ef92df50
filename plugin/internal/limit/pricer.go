package limit

import (
	"cmp"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// Pricer finds one worker's prices for calls.
type Pricer struct {
	prices *policy.Prices
	// deployments has the model that last answered for each of Azure's, by its host and name.
	deployments map[[2]string]string
}

const maxDeployments = 4096

// Spend is what a call has cost.
type Spend struct {
	// Model is the one that answered, if that is known to differ from the one asked for.
	Model string
	// Micros means something only if Priced.
	Micros float64
	Priced bool
}

// Use is what a call has used, for the books.
type Use struct {
	// Call is the one that did the work, or nil if there was none. Where a result is fetched, that is an
	// earlier call, and the figures are what its receipt did not show.
	Call   *policy.Call
	Tokens Tokens
	Spend
	// Fetched marks such a result.
	Fetched bool
}

// UseOf returns what a call has used that the provider has worked on.
func (p *Pricer) UseOf(call *policy.Call, d *Demand, u *wire.Usage, bill *wire.Bill) Use {
	if !d.Spends {
		return Use{}
	}
	return Use{Call: call, Tokens: TokensOf(d, u), Spend: p.spend(call, d, u, bill)}
}

// jobPrice stands for the price of a job whose request shows nothing of its cost.
var jobPrice = policy.Price{Model: "*", CoversText: true}

// forBudget returns the price at which a call reserves. One that could run any model pays the most that any could.
func (p *Pricer) forBudget(call *policy.Call, d *Demand) (price policy.Price, found bool) {
	if !d.Spends {
		return jobPrice, d.StartsJob || d.OpensSocket
	}
	q := p.prices.Query(call, &d.Request)
	deployed := p.deployed(&q)
	if !call.Doubtful {
		price, found = p.find(&q, deployed)
	}
	if !found && (call.Doubtful || call.MayRunAnyModel() || hasDeployments(&q) && deployed == "") {
		price, found = p.prices.Dearest(), true
	}
	return price, found && covers(&price, d.Endpoint)
}

func hasDeployments(q *policy.PriceQuery) bool { return q.Provider == "azure" }

func (p *Pricer) deployed(q *policy.PriceQuery) string {
	if !hasDeployments(q) {
		return ""
	}
	return p.deployments[[2]string{q.Host, q.Model}]
}

// learn returns the model behind a deployment. Some of Azure's APIs answer with the deployment's own name.
func (p *Pricer) learn(q *policy.PriceQuery, answered string) string {
	known := p.deployed(q)
	if answered == "" || answered == known || answered == q.Model && known != "" {
		return known
	}
	if len(p.deployments) >= maxDeployments {
		clear(p.deployments)
	}
	p.deployments[[2]string{strings.Clone(q.Host), strings.Clone(q.Model)}] = answered
	return answered
}

// find prefers the price of the model that answered, which may be "", to that of the model asked for.
func (p *Pricer) find(asked *policy.PriceQuery, answered string) (policy.Price, bool) {
	price, found := p.prices.Find(asked)
	if answered == "" || answered == asked.Model {
		return price, found
	}
	actual := asked.WithModel(answered)
	other, listed := p.prices.Find(&actual)
	switch {
	case !found || !listed:
	case wire.SameModel(asked.Model, answered): // a snapshot can have a price of its own
		listed = other.Model == answered
	default:
		listed = other.Model != "*" && !wire.ResellsModel(asked.Model, answered)
	}
	if listed {
		return other, true
	}
	return price, found
}

func (p *Pricer) spend(call *policy.Call, d *Demand, u *wire.Usage, bill *wire.Bill) Spend {
	q, answered := p.prices.Query(call, &d.Request), answeringModel(bill)
	switch {
	case call.Doubtful: // its name could be any text
		q = q.WithModel(answered)
	case hasDeployments(&q):
		answered = p.learn(&q, answered)
	}
	spend := Spend{Model: q.Model}
	if answered != "" && !wire.SameModel(q.Model, answered) && !wire.ResellsModel(q.Model, answered) {
		spend.Model = answered
	}
	switch {
	case p.prices.Empty():
		return spend
	case bill.Dollars > 0 && p.prices.Dollar > 0:
		spend.Micros, spend.Priced = bill.Dollars*p.prices.Dollar*policy.Micros, true
		return spend
	case spend.Model == "" && (call.Doubtful || call.MayRunAnyModel()):
		return spend
	}
	q.Speed, q.Tier = cmp.Or(bill.Speed, q.Speed), cmp.Or(bill.Tier, q.Tier)
	if u.HasInput {
		q.PromptTokens = cmp.Or(bill.LongestPrompt, u.Prompt())
	}
	price, found := p.find(&q, answered)
	if spend.Priced = found && covers(&price, d.Endpoint); spend.Priced {
		passes, rest := p.passes(&q, &price, *u, bill)
		spend.Micros = passes + price.Of[policy.PriceRequest]*policy.Micros + micros(&price, d, &rest, bill)
	}
	return spend
}

// answeringModel returns "" for text that is no model's name, since that goes into metrics and logs.
func answeringModel(bill *wire.Bill) string {
	if !document.IsWord(bill.Model, "-_.:/@+") || document.HasCredentialPrefix(bill.Model) {
		return ""
	}
	return strings.TrimPrefix(strings.ToLower(bill.Model), "models/")
}

// passes returns the micros for the passes that other models ran, and the usage that is left. One with no price stays in that.
func (p *Pricer) passes(main *policy.PriceQuery, mainPrice *policy.Price, u wire.Usage, bill *wire.Bill) (sum float64, rest wire.Usage) {
	for i := range bill.Passes {
		pass := &bill.Passes[i]
		q := main.WithModel(strings.ToLower(pass.Model))
		q.PromptTokens = pass.Usage.Prompt()
		price, found := p.prices.Find(&q)
		if !found || price.Model == mainPrice.Model || price.Model == "*" || wire.ResellsModel(main.Model, q.Model) {
			continue
		}
		sum += micros(&price, &Demand{}, &pass.Usage, &wire.Bill{})
		u.Input, u.Output = max(u.Input-pass.Usage.Input, 0), max(u.Output-pass.Usage.Output, -u.Reasoning)
		u.CacheRead, u.CacheWrite = max(u.CacheRead-pass.Usage.CacheRead, 0), max(u.CacheWrite-pass.Usage.CacheWrite, 0)
	}
	return sum, u
}

// micros prices all of a usage but the request itself. It takes the tokens as they were reported, whatever weights a limit gives them.
func micros(p *policy.Price, d *Demand, u *wire.Usage, bill *wire.Bill) (sum float64) {
	tokens := TokensOf(d, u)
	images, seconds, pages := piecesOf(d, u)
	counts := [policy.NumPriceKinds]int64{
		policy.PriceInput: tokens[0], policy.PriceCacheRead: u.CacheRead, policy.PriceCacheWrite: u.CacheWrite,
		policy.PriceOutput: u.Output, policy.PriceReasoning: u.Reasoning,
		policy.PriceImage: images, policy.PriceAudioSecond: seconds, policy.PricePage: pages, policy.PriceWebSearch: bill.WebSearches,
	}
	split := func(whole, part policy.PriceKind, count int64) {
		count = max(min(count, counts[whole]), 0)
		counts[whole], counts[part] = counts[whole]-count, counts[part]+count
	}
	split(policy.PriceCacheWrite, policy.PriceCacheWrite1h, bill.CacheWrite1h)
	split(policy.PriceCacheWrite, policy.PriceCacheWrite12h, bill.CacheWrite12h)
	split(policy.PriceCacheRead, policy.PriceAudioCacheRead, bill.AudioCacheRead)
	split(policy.PriceInput, policy.PriceAudioInput, bill.AudioInput-bill.AudioCacheRead)
	split(policy.PriceInput, policy.PriceImageInput, bill.ImageInput)
	split(policy.PriceOutput, policy.PriceAudioOutput, bill.AudioOutput)
	split(policy.PriceOutput, policy.PriceImageOutput, bill.ImageOutput)
	switch {
	case d.Endpoint == wire.EndpointImages && bill.ImageOutput == 0:
		split(policy.PriceOutput, policy.PriceImageOutput, u.Output)
	case d.Endpoint == wire.EndpointSpeech:
		split(policy.PriceOutput, policy.PriceAudioOutput, u.Output)
	}
	for kind, count := range counts {
		if policy.PriceKind(kind) >= policy.PriceRequest {
			count *= policy.Micros
		}
		sum += float64(count) * p.Of[kind]
	}
	return sum
}

// covers reports whether a price has a figure for what an endpoint makes. Some media
// models are billed by the token, but a price for every model is not meant for them.
func covers(p *policy.Price, endpoint wire.Endpoint) bool {
	var own float64
	image, audio, page := p.Of[policy.PriceImage], p.Of[policy.PriceAudioSecond], p.Of[policy.PricePage]
	switch endpoint {
	case wire.EndpointImages:
		own = image
	case wire.EndpointTranscriptions, wire.EndpointSpeech:
		own = audio
	case wire.EndpointOCR:
		own = page
	default:
		return p.CoversText || makesImages(p, endpoint)
	}
	return own > 0 || p.Of[policy.PriceRequest] > 0 || p.Model != "*" && (p.CoversText || image+audio+page == 0)
}

// makesImages reports a model that only its price shows to be one for images, since the endpoint runs any kind.
func makesImages(p *policy.Price, endpoint wire.Endpoint) bool {
	switch endpoint {
	case wire.EndpointPredict, wire.EndpointInvoke, wire.EndpointDashScope, wire.EndpointGenerateContent, wire.EndpointInteractions,
		wire.EndpointInvocations, wire.EndpointJobs, "":
		return p.Of[policy.PriceImage] > 0 && p.Model != "*"
	}
	return false
}
