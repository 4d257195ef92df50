package limit

import (
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// billedModel is the model by whose price some work is charged.
type billedModel struct {
	name   string
	price  policy.Price
	priced bool
}

// billed chooses between the model asked for and the one that answered, which may be "". The second counts if it has a
// price, or is known to be another model: isOther means that the provider says so. Otherwise the name that was
// asked for may be an alias, which the operator has priced on purpose.
func (p *Pricer) billed(call *policy.Call, r *wire.Request, q policy.PriceQuery, answered string, isOther bool) billedModel {
	fallback := r.FallbackFor(q.Model, answered)
	if fallback != "" {
		q, isOther = q.WithModel(fallback), false
	}
	asked := p.lookUp(&q)
	if answered == "" || answered == q.Model {
		return asked
	}
	q = q.WithModel(answered)
	actual := p.lookUp(&q)
	switch {
	case isSpellingOf(asked.name, answered):
		isOwn := actual.price.Model == answered && wire.SameModel(asked.name, answered) // a snapshot can have a price of its own
		if isOwn || !asked.priced {
			asked.price, asked.priced = actual.price, actual.priced
		}
	case isOther, actual.hasOwnPrice(), !asked.hasOwnPrice():
		return actual
	case !mayRenameModels(call) && wire.OfAnotherLine(asked.name, answered):
		return actual
	}
	return asked
}

func (p *Pricer) lookUp(q *policy.PriceQuery) billedModel {
	price, found := p.prices.Find(q)
	return billedModel{q.Model, price, found}
}

func (b *billedModel) hasOwnPrice() bool { return b.priced && b.price.Model != "*" }

// isSpellingOf reports whether a name is that of the model that answered, but for a date or a platform's additions.
func isSpellingOf(name, answered string) bool {
	return wire.SameModel(name, answered) || wire.ResellsModel(name, answered)
}

// mayRenameModels reports a gateway, a server or a pool at which even a vendor's name can stand for any model.
func mayRenameModels(call *policy.Call) bool {
	return strings.HasSuffix(call.ProviderName(), "-compatible") || call.Upstream != nil && call.Upstream.Model != ""
}
