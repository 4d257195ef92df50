package telemetry

import (
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/policy"
)

// Totals is what the access log is told of a stream: one call, or all the turns on a WebSocket.
type Totals struct {
	tokens int64
	waited time.Duration
	// These are of the latest refusal. class is "" if there has been none.
	class  policy.Class
	reason string
	wait   time.Duration
}

// Add takes in a finished call.
func (t *Totals) Add(r *Result) {
	if r.Served && r.Demand.Spends {
		for _, count := range tokensByKind(r.Demand, r.Usage) {
			t.tokens += count
		}
	}
	t.waited += r.Waited
	if r.Outcome.Refused() {
		t.class, t.reason, t.wait = r.Verdict.Class, r.Verdict.Reason, r.Wait
	}
}

// Log leaves the facts of the current stream for the access log.
func (m *Metrics) Log(call *policy.Call, t *Totals) {
	m.logField("llmlimit_tenant", call.Tenant())
	m.logNumber("llmlimit_tokens", t.tokens)
	m.logNumber("llmlimit_held_ms", t.waited.Milliseconds())
	m.logField("llmlimit_class", string(t.class))
	m.logField("llmlimit_reason", t.reason)
	m.logNumber("llmlimit_wait_ms", t.wait.Milliseconds())
}

func (m *Metrics) logField(name, value string) {
	if value != "" {
		m.host.SetProperty(name, cleanLabel(value))
	}
}

func (m *Metrics) logNumber(name string, value int64) {
	if value > 0 {
		m.host.SetProperty(name, strconv.FormatInt(value, 10))
	}
}
