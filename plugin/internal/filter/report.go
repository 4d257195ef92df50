package filter

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/policy"
)

// outcome is how a call ended.
type outcome uint8

const (
	outcomeCutOff outcome = iota
	outcomeOK
	outcomeRefusedUpstream
	outcomeRefusedLocally
	outcomeError
)

var outcomeNames = [...]string{"cut_off", "ok", "refused_upstream", "refused_local", "error"}

// Who refused: the provider, the filter, or the filter had it not been in shadow.
const sourceUpstream, sourceLocal, sourceShadow = "upstream", "local", "shadow"

var tokenKinds = [...]string{"input", "cache_read", "cache_write", "output", "reasoning"}

// report counts a finished call, and leaves its facts for the access log.
func (c *call) report() {
	m := c.plugin.metrics
	series := m.model(c.provider.Name, c.facts.Model, c.proven)
	m.add(&series.calls[c.outcome], 1)
	c.plugin.reaffirm()
	var tokens int64
	if c.proven && c.demand.Spends {
		for kind, count := range tokensByKind(&c.demand, &c.usage) {
			m.add(&series.tokens[kind], count)
			tokens += count
		}
	}
	if c.uncounted() {
		m.uncounted(c.provider, c.demand.Endpoint)
	}
	if c.answer.Headers != nil {
		for meter := range wire.NumMeters {
			if r := &c.answer.Limits[meter]; r.Limit > 0 && r.Remaining >= 0 {
				m.record(&series.headroom[meter], int64(100*min(1, float64(r.Remaining)/float64(r.Limit))))
			}
		}
	}
	c.logField("llmlimit_tenant", c.facts.Tenant())
	c.logNumber("llmlimit_tokens", tokens)
	c.logNumber("llmlimit_held_ms", c.waited.Milliseconds())
	if c.outcome == outcomeRefusedUpstream || c.outcome == outcomeRefusedLocally {
		c.reportRefusal()
	}
}

// tokensByKind is in the order of tokenKinds.
func tokensByKind(d *limit.Demand, u *wire.Usage) [len(tokenKinds)]int64 {
	input := u.Input
	if !u.HasInput {
		input = d.InputTokens
	}
	return [...]int64{input, u.CacheRead, u.CacheWrite, u.Output, u.Reasoning}
}

// uncounted reports a POST that the provider accepted and may bill, and of which no tokens are known.
func (c *call) uncounted() bool {
	d := &c.demand
	return c.proven && !d.Spends && (d.StartsJob || d.Endpoint == "" && strings.EqualFold(c.requestHeaders.Get(":method"), "POST"))
}

// uncounted uses the label kind, which installed proxies already cut from a metric's name.
func (m *metrics) uncounted(provider *policy.Provider, endpoint wire.Endpoint) {
	m.add(m.lookUp(abi.Counter, "uncounted_total", "provider", provider.Name, "kind", cmp.Or(string(endpoint), "unknown")), 1)
}

func (c *call) reportRefusal() {
	c.logField("llmlimit_class", string(c.verdict.Class))
	c.logField("llmlimit_reason", c.verdict.Reason)
	c.logNumber("llmlimit_wait_ms", max(c.advice.whole, c.advice.tell).Milliseconds())
	// By its status alone, the client would have spent its remaining retries.
	config, status := c.plugin.config, c.answer.Status
	if client := c.facts.Client(); config.Hints && !config.Shadow && !c.advice.retry &&
		(status == statusTooManyRequests || status >= 500) {
		c.plugin.metrics.add(&c.plugin.metrics.retriesSaved, int64(client.Retries-client.Attempt))
	}
}

// countRefusal counts a refusal when it is decided, which in shadow is not how the call ends.
func (c *call) countRefusal(class policy.Class, source, reason string) {
	c.plugin.metrics.refusal(c.provider.Name, c.facts.Tenant(), class, source, reason)
}

func (c *call) logField(name, value string) {
	if value != "" {
		c.host.SetProperty(name, cleanLabel(value))
	}
}

func (c *call) logNumber(name string, value int64) {
	if value > 0 {
		c.host.SetProperty(name, strconv.FormatInt(value, 10))
	}
}

// charged counts what a call has cost under one limit.
func (m *metrics) charged(l *policy.Limit, call *policy.Call, spent *limit.Cost) {
	if *spent == (limit.Cost{}) {
		return
	}
	series := m.limit(l.Name, call.Tenant())
	for i, meter := range l.Meters {
		if i == 0 || l.Meters[i-1].Unit != meter.Unit {
			m.add(&series[meter.Unit], spent[meter.Unit])
		}
	}
}
