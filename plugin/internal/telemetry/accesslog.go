package telemetry

import (
	"math"
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/policy"
)

// Totals is what the access log is told of a stream: one call, or all the turns on a WebSocket.
type Totals struct {
	tokens limit.Tokens
	// micros is the cost of the calls that have a price, if priced. provider and model are of the latest call that was served.
	micros            float64
	priced, hasPrices bool
	provider, model   string
	waited            time.Duration
	// These are of the latest refusal. class is "" if there has been none.
	class  policy.Class
	reason string
	wait   time.Duration
}

// Add takes in a finished call.
func (t *Totals) Add(r *Result) {
	if u := r.Use; u.Call != nil {
		for kind, count := range u.Tokens {
			t.tokens[kind] += count
		}
		t.micros, t.priced, t.hasPrices = t.micros+u.Micros, t.priced || u.Priced, r.HasPrices
		t.provider, t.model = u.Call.ProviderName(), u.Model
	}
	t.waited += r.Waited
	if r.Outcome.Refused() {
		t.class, t.reason, t.wait = r.Verdict.Class, r.Verdict.Reason, r.Wait
	} else if r.Fault != "" {
		t.reason = r.Fault
	}
}

// Log leaves the facts of the current stream for the access log.
func (m *Metrics) Log(call *policy.Call, t *Totals) {
	m.logField("llmlimit_tenant", call.Tenant())
	var all int64
	for _, count := range t.tokens {
		all += count
	}
	m.logNumber("llmlimit_tokens", all)
	if t.hasPrices { // each field is a call to the host
		m.logBill(t)
	}
	m.logNumber("llmlimit_held_ms", t.waited.Milliseconds())
	m.logField("llmlimit_class", string(t.class))
	m.logField("llmlimit_reason", t.reason)
	m.logNumber("llmlimit_wait_ms", t.wait.Milliseconds())
}

func (m *Metrics) logBill(t *Totals) {
	m.logField("llmlimit_provider", t.provider)
	m.logField("llmlimit_model", t.model)
	for kind, count := range t.tokens {
		m.logNumber(tokenFields[kind], count)
	}
	if t.priced {
		m.host.SetProperty("llmlimit_cost_micros", formatMicros(t.micros))
	}
}

var tokenFields = func() (names [len(limit.TokenKinds)]string) {
	for i, kind := range limit.TokenKinds {
		names[i] = "llmlimit_" + kind + "_tokens"
	}
	return names
}()

// formatMicros keeps six decimals, so that a million lines still add up to the micro.
func formatMicros(micros float64) string {
	return strconv.FormatFloat(math.Round(micros*1e6)/1e6, 'f', -1, 64)
}

func (m *Metrics) logField(name, value string) {
	if value != "" {
		m.host.SetProperty(name, cleanLabel(value))
	}
}

func (m *Metrics) logNumber(name string, value int64) {
	if value != 0 {
		m.host.SetProperty(name, strconv.FormatInt(value, 10))
	}
}
