package limit

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// Pricer finds one worker's prices for calls.
type Pricer struct {
	prices      *policy.Prices
	deployments deployments
}

// Spend is what a call has cost.
type Spend struct {
	// Model is the one whose price was used. Where none was, it is the one that answered.
	Model string
	// Micros means something only if Priced.
	Micros float64
	Priced bool

	// atMost, if not 0, is the micros for a call that is not Priced, with the dearest price for what has none.
	atMost float64
	// price is set for a call with fallbacks, which has reserved at the dearest.
	price *policy.Price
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
	price, found = p.expected(call, d, &q)
	if !found && hasDeployments(&q) && p.deployments.expire(&q, call) {
		price, found = p.expected(call, d, &q)
	}
	if found && d.Fallbacks != "" {
		price = p.prices.Dearest()
	}
	return price, found
}

// expected returns the price of the model that a call will start on.
func (p *Pricer) expected(call *policy.Call, d *Demand, q *policy.PriceQuery) (policy.Price, bool) {
	var b billedModel
	deployed := p.deployments.model(q)
	if !call.Doubtful {
		b = p.billed(call, &d.Request, *q, deployed, false)
	}
	if !b.priced && (hidesModel(call, d) || hasDeployments(q) && deployed == "") {
		b.price, b.priced = p.prices.Dearest(), true
	}
	return b.price, b.priced && covers(&b.price, d.Endpoint)
}

// hidesModel reports a request that does not show which model will run first.
func hidesModel(call *policy.Call, d *Demand) bool {
	return call.Doubtful || call.MayRunAnyModel() || call.Model == "" && d.Fallbacks != ""
}

// describeModel names the model whose price a budget has looked for, to start a sentence.
func (p *Pricer) describeModel(call *policy.Call, d *Demand) string {
	q := p.prices.Query(call, &d.Request)
	deployed := p.deployments.model(&q)
	switch {
	case call.Doubtful || !isShowable(q.Model):
		return "This model"
	case deployed != q.Model && isShowable(deployed):
		return "The model " + strconv.Quote(deployed) + ", which the deployment " + strconv.Quote(q.Model) + " runs,"
	}
	return "The model " + strconv.Quote(q.Model)
}

const modelPunctuation = "-_.:/@+"

func isShowable(model string) bool {
	return document.IsWord(model, modelPunctuation) && !document.LooksLikeCredential(model)
}

func (p *Pricer) spend(call *policy.Call, d *Demand, u *wire.Usage, bill *wire.Bill) Spend {
	q, answered := p.prices.Query(call, &d.Request), answeringModel(bill)
	switch {
	case call.Doubtful: // its name could be any text
		q = q.WithModel(answered)
	case hasDeployments(&q) && d.Fallbacks == "": // a fallback says nothing of the deployment
		answered = p.deployments.learn(&q, answered, call)
	}
	model := q.Model
	if answered != "" && !isSpellingOf(q.Model, answered) {
		model = answered
	}
	// Only OpenRouter's 0 is known to mean free. Other servers write it where they have not counted.
	isFree := bill.StatesZero && u.HasOutput && q.Provider == "openrouter"
	switch {
	case p.prices.Empty():
	case (bill.Dollars > 0 || isFree) && p.prices.Dollar > 0:
		return Spend{Model: model, Micros: p.microsOf(bill.Dollars), Priced: true}
	case answered != "" || d.Fallbacks == "" && !hidesModel(call, d):
		return p.byPriceList(call, d, q, answered, *u, *bill)
	}
	return Spend{Model: model}
}

func (p *Pricer) microsOf(dollars float64) float64 { return dollars * p.prices.Dollar * policy.Micros }

// byPriceList charges each model for its own part of the usage.
func (p *Pricer) byPriceList(call *policy.Call, d *Demand, q policy.PriceQuery, answered string, u wire.Usage, bill wire.Bill) Spend {
	q.Speed, q.Tier = cmp.Or(bill.Speed, q.Speed), cmp.Or(bill.Tier, q.Tier)
	sum, allPriced, fellBack := p.microsOf(bill.FeeDollars), true, false
	for i := range bill.Passes {
		pass := &bill.Passes[i]
		model := strings.ToLower(pass.Model)
		if isSpellingOf(cmp.Or(answered, q.Model), model) {
			bill.LongestPrompt, fellBack = max(bill.LongestPrompt, pass.LongestPrompt), fellBack || pass.FellBack
			continue
		}
		ofPass := q
		ofPass.PromptTokens = pass.LongestPrompt
		b := p.billed(call, &d.Request, ofPass, model, pass.Advised || pass.FellBack)
		if !b.priced || !b.price.CoversText {
			b.price, allPriced = p.prices.Dearest(), false
		}
		sum += micros(&b.price, &Demand{}, &pass.Usage, &wire.Bill{CacheWrite1h: pass.CacheWrite1h})
		takeOut(pass, &u, &bill)
	}
	if u.HasInput {
		q.PromptTokens = cmp.Or(bill.LongestPrompt, u.Prompt())
	}
	b := p.billed(call, &d.Request, q, answered, fellBack)
	spend := Spend{Model: b.name}
	switch {
	case !b.priced || !covers(&b.price, d.Endpoint):
		b.price, allPriced = p.prices.Dearest(), false
	case d.Fallbacks != "":
		spend.price = new(b.price)
	}
	sum += callMicros(&b.price, d, &u, &bill)
	if allPriced {
		spend.Micros, spend.Priced = sum, true
	} else {
		spend.atMost = sum
	}
	return spend
}

// takeOut leaves what the other passes have used.
func takeOut(pass *wire.Pass, u *wire.Usage, bill *wire.Bill) {
	u.Input, u.Output = max(u.Input-pass.Usage.Input, 0), max(u.Output-pass.Usage.Output, -u.Reasoning)
	u.CacheRead, u.CacheWrite = max(u.CacheRead-pass.Usage.CacheRead, 0), max(u.CacheWrite-pass.Usage.CacheWrite, 0)
	bill.CacheWrite1h -= pass.CacheWrite1h
}

// answeringModel returns "" for text that is no model's name, since that goes into metrics and logs.
func answeringModel(bill *wire.Bill) string {
	if !document.IsWord(bill.Model, modelPunctuation) || document.HasCredentialPrefix(bill.Model) {
		return ""
	}
	return strings.TrimPrefix(strings.ToLower(bill.Model), "models/")
}
