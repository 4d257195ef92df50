package admission

import (
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// A call that is answered with a receipt is charged all the output that it allowed. Its
// charges are kept under the receipt's id, and corrected when the result is fetched.

const receiptLife, maxReceiptCharges = 24 * time.Hour, 64

// receipt is what is kept of such a call.
type receipt struct {
	receiptHeader
	// charges are those that are yet to be corrected.
	charges  []limit.Charge
	endpoint wire.Endpoint
	model    string
	// micros is the spend that was counted when the receipt came.
	micros float64
}

type receiptHeader struct {
	inputTokens, maxTokens, choices int64
	// seen is the usage that came with the receipt.
	seen wire.Usage
	// kind is that of the call's forecast.
	kind state.ID
	// chargedOn is in seconds since 1970.
	chargedOn                      int64
	chargesLength                  uint32
	stream, doubtful, resultPassed bool
}

func (r *receipt) encode() []byte {
	charges := state.ListBytes(r.charges)
	r.chargesLength = uint32(len(charges))
	return slices.Concat(state.Bytes(&r.receiptHeader), charges, []byte(string(r.endpoint)+" "+r.model+"\x00"), state.Bytes(&r.micros))
}

func decodeReceipt(stored []byte) (r receipt) {
	stored = state.Decode(&r.receiptHeader, stored)
	split := min(len(stored), int(r.chargesLength))
	names, micros, _ := strings.Cut(string(stored[split:]), "\x00")
	endpoint, model, _ := strings.Cut(names, " ")
	state.Decode(&r.micros, []byte(micros))
	r.charges, r.endpoint, r.model = state.DecodeList(r.charges, stored[:split]), wire.Endpoint(endpoint), model
	return r
}

// receiptID includes the host, so that no other server can answer for the provider.
func (a *Admitter) receiptID(call *policy.Call, name string) state.ID {
	return a.space.Hash(state.ID{}).Text(call.Host()).Text(wire.ShortID(name)).ID()
}

func (r *Reservation) keepReceipt(e *Ending, charges []limit.Charge, now time.Duration) {
	call, d := r.request.Call, &r.request.Demand
	kept := receipt{charges: charges[:min(len(charges), maxReceiptCharges)], endpoint: d.Endpoint, micros: e.Use.Micros}
	if !call.Doubtful { // otherwise it could be any text, which the provider has passed over
		kept.model = call.ShownModel(call.Model)
	}
	kept.receiptHeader = receiptHeader{
		inputTokens: d.InputTokens, maxTokens: d.MaxTokens, choices: d.Choices, seen: e.Usage, kind: r.forecast.Kind,
		chargedOn: call.Now().Unix(), stream: call.Stream, doubtful: call.Doubtful,
	}
	r.admitter.receipts.Update(r.admitter.receiptID(call, e.Answer.ID()), now, func([]byte) ([]byte, time.Duration) {
		return kept.encode(), now + receiptLife
	})
}

// MayFetchResult reports a path that can end in the id of earlier work.
func MayFetchResult(call *policy.Call) bool {
	endpoint := call.Target.Endpoint
	return endpoint == wire.EndpointStored || endpoint == wire.EndpointResources || endpoint == "" && call.Headers.Get(":method") == "GET"
}

// FindReceipt notes the receipt, if any, that the path names, as /responses/ID and /responses/ID/cancel do.
func (r *Reservation) FindReceipt(call *policy.Call, now time.Duration) {
	path := wire.CleanPath(call.Headers.Get(":path"))
	slash := strings.LastIndexByte(path, '/')
	name := path[slash+1:]
	if strings.EqualFold(name, "cancel") && slash > 0 {
		name = path[strings.LastIndexByte(path[:slash], '/')+1 : slash]
	}
	r.FindReceiptOf(call, strings.TrimSuffix(name, ":cancel"), now)
}

// FindReceiptOf notes the receipt, if any, for the work of that name.
func (r *Reservation) FindReceiptOf(call *policy.Call, name string, now time.Duration) {
	if id := r.admitter.receiptID(call, name); r.admitter.receipts.Read(id, now) != nil {
		r.receipt, r.request.Call = id, call
	}
}

// settleReceipt corrects the charges of the call whose result has just passed.
func (r *Reservation) settleReceipt(e *Ending, now time.Duration) {
	if !e.Usage.HasOutput || e.Answer.IsReceipt() {
		return
	}
	a := r.admitter
	stored := a.receipts.Read(r.receipt, now)
	kept := decodeReceipt(stored)
	if stored == nil || kept.resultPassed && len(kept.charges) == 0 {
		return
	}
	// The first call's limits are found again from its model and this call's headers.
	first := *r.request.Call
	first.Target = wire.Target{Endpoint: kept.endpoint}
	body := wire.Request{InputTokens: kept.inputTokens, MaxTokens: kept.maxTokens, Choices: kept.choices}
	body.Model, body.Stream, body.Doubtful = kept.model, kept.stream, kept.doubtful
	first.Describe(&body)
	demand, rules := limit.Demand{Request: body, Endpoint: kept.endpoint, Spends: true, Generates: true}, first.Admit()
	limits := map[state.ID]*limit.Reservation{}
	for _, l := range rules.Limits {
		part := new(limit.Reservation)
		a.ledger.Open(part, l, &first, &demand, &rules.Counts[l.Count])
		limits[part.QueueID()] = part
	}
	use := a.ledger.Pricer.UseOf(&first, &demand, &e.Usage, new(e.Answer.Bill()))
	charges, isFirstFetch := r.takeCharges(limits, now)
	for _, earlier := range charges {
		l := limits[earlier.QueueID]
		a.followBudgets(&first, l)
		spent := l.Recharge(&earlier, &e.Usage, &use.Spend, time.Unix(kept.chargedOn, 0), now)
		for unit := range spent {
			spent[unit] = max(spent[unit]-earlier.Cost[unit], 0) // a counter cannot fall
		}
		a.noteCharge(&first, l, spent, now)
	}
	if isFirstFetch {
		for kind, counted := range limit.TokensOf(&demand, &kept.seen) {
			use.Tokens[kind] -= counted
		}
		use.Micros, use.Fetched = use.Micros-kept.micros, true
		e.Use = use
		// The next receipt will be charged all the output that it allows, however little this one used.
		lesson := e.Usage
		lesson.Output = max(lesson.Output, demand.MaxOutput(&rules.Counts[policy.CountUsage])-lesson.Reasoning)
		a.ledger.Learn(&limit.Forecast{Kind: kept.kind}, &demand, &lesson, limit.Unseen{}, 0, now)
	}
}

// takeCharges removes the charges to the given limits from the receipt, so that only one fetch corrects each.
func (r *Reservation) takeCharges(limits map[state.ID]*limit.Reservation, now time.Duration) (taken []limit.Charge, isFirstFetch bool) {
	r.admitter.receipts.Update(r.receipt, now, func(stored []byte) ([]byte, time.Duration) {
		kept := decodeReceipt(stored)
		taken, isFirstFetch = nil, stored != nil && !kept.resultPassed
		kept.charges = slices.DeleteFunc(kept.charges, func(charge limit.Charge) bool {
			if limits[charge.QueueID] != nil {
				taken = append(taken, charge)
			}
			return limits[charge.QueueID] != nil
		})
		if len(taken) == 0 && !isFirstFetch {
			return nil, 0
		}
		kept.resultPassed = true
		return kept.encode(), now
	})
	return taken, isFirstFetch
}
