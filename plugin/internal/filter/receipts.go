package filter

import (
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// A call that is answered with a receipt is charged all the output that it allowed. Its
// charges are kept under the receipt's id, and corrected when the result is fetched.

const (
	receiptRows, maxReceipts = 4096, 20_000
	receiptLife              = 24 * time.Hour
	maxReceiptCharges        = 64
)

// receipt is what is kept of such a call.
type receipt struct {
	receiptHeader
	// charges are those that are yet to be corrected.
	charges  []limit.Charge
	endpoint wire.Endpoint
	model    string
}

type receiptHeader struct {
	inputTokens, maxTokens, choices int64
	// seenTokens are those that the metric of tokens has counted, by kind.
	seenTokens [len(tokenKinds)]int64
	// chargedOn is in seconds since 1970.
	chargedOn                      int64
	chargesLength                  uint32
	stream, doubtful, resultPassed bool
}

func (r *receipt) encode() []byte {
	charges := state.ListBytes(r.charges)
	r.chargesLength = uint32(len(charges))
	return slices.Concat(state.Bytes(&r.receiptHeader), charges, []byte(string(r.endpoint)+" "+r.model))
}

func decodeReceipt(stored []byte) (r receipt) {
	state.Decode(&r.receiptHeader, stored)
	stored = stored[min(len(stored), len(state.Bytes(&r.receiptHeader))):]
	split := min(len(stored), int(r.chargesLength))
	endpoint, model, _ := strings.Cut(string(stored[split:]), " ")
	r.charges, r.endpoint, r.model = state.DecodeList(r.charges, stored[:split]), wire.Endpoint(endpoint), model
	return r
}

func (p *plugin) receipts() *state.Table {
	if p.receiptTable == nil {
		p.receiptTable = p.space.Table("receipts", receiptRows, maxReceipts)
	}
	return p.receiptTable
}

// receiptID includes the host, so that no other server can answer for the provider.
func (c *call) receiptID(name string) state.ID {
	return c.plugin.space.Hash(state.ID{}).Text(c.facts.Host()).Text(wire.ShortID(name)).ID()
}

func (c *call) keepReceipt(now time.Duration, charges []limit.Charge) {
	d := &c.demand
	r := receipt{charges: charges[:min(len(charges), maxReceiptCharges)], endpoint: d.Endpoint}
	if !c.facts.Doubtful { // otherwise it could be any text, which the provider has passed over
		r.model = c.facts.Model
	}
	r.receiptHeader = receiptHeader{
		inputTokens: d.InputTokens, maxTokens: d.MaxTokens, choices: d.Choices, seenTokens: tokensByKind(d, &c.usage),
		chargedOn: c.host.Now().Unix(), stream: c.facts.Stream, doubtful: c.facts.Doubtful,
	}
	c.plugin.receipts().Update(c.receiptID(c.reader.ID()), now, func([]byte) ([]byte, time.Duration) {
		return r.encode(), now + receiptLife
	})
}

// findReceipt notes the receipt, if any, that the path names, as /responses/ID and /responses/ID/cancel do.
func (c *call) findReceipt(now time.Duration) {
	path := cleanPathOf(c.requestHeaders)
	slash := strings.LastIndexByte(path, '/')
	name := path[slash+1:]
	if strings.EqualFold(name, "cancel") && slash > 0 {
		name = path[strings.LastIndexByte(path[:slash], '/')+1 : slash]
	}
	id := c.receiptID(strings.TrimSuffix(name, ":cancel"))
	if c.plugin.receipts().Read(id, now) != nil {
		c.fetches, c.fetched = true, id
	}
}

// settleReceipt corrects the charges of the call whose result has just passed.
func (c *call) settleReceipt(now time.Duration) {
	if !c.usage.HasOutput || c.reader.IsReceipt() {
		return
	}
	p := c.plugin
	stored := p.receipts().Read(c.fetched, now)
	if stored == nil {
		return
	}
	r := decodeReceipt(stored)
	if r.resultPassed && len(r.charges) == 0 {
		return
	}
	// The first call's limits are found again from its model and this call's headers.
	facts := c.facts
	facts.Target = wire.Target{Endpoint: r.endpoint}
	facts.Describe(&wire.Request{Model: r.model, Stream: r.stream, Doubtful: r.doubtful})
	demand := limit.Demand{Endpoint: r.endpoint, Spends: true}
	demand.InputTokens, demand.MaxTokens, demand.Choices, demand.Doubtful = r.inputTokens, r.maxTokens, r.choices, r.doubtful
	admission := facts.Admit()
	claims := map[state.ID]*limit.Reservation{}
	for _, l := range admission.Limits {
		claim := new(limit.Reservation)
		p.ledger.Open(claim, l, &facts, &demand, &admission.Counts[l.Count])
		claims[claim.QueueID()] = claim
	}
	taken, first := c.takeCharges(now, claims)
	for i := range taken {
		c.recharge(now, claims[taken[i].QueueID], &taken[i], time.Unix(r.chargedOn, 0))
	}
	if first {
		series := p.metrics.model(c.provider.Name, r.model, true)
		for kind, count := range tokensByKind(&demand, &c.usage) {
			p.metrics.add(&series.tokens[kind], count-r.seenTokens[kind])
		}
	}
}

// takeCharges removes the charges to the given claims' lines from the receipt, so that only
// one fetch corrects each. first says that the result had not passed before.
func (c *call) takeCharges(now time.Duration, claims map[state.ID]*limit.Reservation) (taken []limit.Charge, first bool) {
	c.plugin.receipts().Update(c.fetched, now, func(stored []byte) ([]byte, time.Duration) {
		r := decodeReceipt(stored)
		taken, first = nil, stored != nil && !r.resultPassed
		r.charges = slices.DeleteFunc(r.charges, func(charge limit.Charge) bool {
			if claims[charge.QueueID] != nil {
				taken = append(taken, charge)
			}
			return claims[charge.QueueID] != nil
		})
		if len(taken) == 0 && !first {
			return nil, 0
		}
		r.resultPassed = true
		return r.encode(), now
	})
	return taken, first
}

func (c *call) recharge(now time.Duration, claim *limit.Reservation, earlier *limit.Charge, chargedOn time.Time) {
	if claim.Price() != nil {
		c.followBudgets(claim)
	}
	spent := claim.Recharge(now, earlier, &c.usage, chargedOn, c.host.Now())
	for unit := range spent {
		spent[unit] = max(spent[unit]-earlier.Cost[unit], 0) // a counter cannot fall
	}
	c.noteCharge(now, claim, &spent)
}
