package telemetry

import (
	"math"
	"strings"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
)

type tokenSeries [len(limit.TokenKinds)]metric

func newTokenSeries(family string, labels ...string) (series tokenSeries) {
	for i, kind := range limit.TokenKinds {
		series[i] = newMetric(abi.Counter, family, append(labels[:len(labels):len(labels)], "kind", kind)...)
	}
	return series
}

func (m *Metrics) addTokens(series *tokenSeries, tokens *limit.Tokens) {
	for kind, count := range tokens {
		m.add(&series[kind], count)
	}
}

type tenantSeries struct {
	name   string
	calls  metric
	tokens tokenSeries
	// spend is by provider and model.
	spend map[[2]string]*spendSeries
}

type spendSeries struct {
	micros, unpriced metric
	// carry is what the counter, which holds whole micros and cannot fall, is short of the true sum.
	carry float64
}

func (m *Metrics) tenant(name string) *tenantSeries {
	name = shortLabel(name)
	if series := m.tenants[name]; series != nil {
		return series
	}
	if name != other && len(m.tenants) >= maxTenants {
		return m.tenant(other)
	}
	name = strings.Clone(name)
	m.tenants[name] = &tenantSeries{
		name, newMetric(abi.Counter, "tenant_calls_total", "tenant", name), newTokenSeries("tenant_tokens_total", "tenant", name), map[[2]string]*spendSeries{},
	}
	return m.tenants[name]
}

// spend gives up the model before the tenant, whose sum so stays whole.
func (m *Metrics) spend(tenant *tenantSeries, provider, model string) *spendSeries {
	if series := tenant.spend[[2]string{provider, model}]; series != nil {
		return series
	}
	if m.spendSeries >= maxSpendSeries && (provider != other || model != other) {
		return m.spend(tenant, other, other)
	}
	m.spendSeries++
	labels := []string{"tenant", tenant.name, "provider", provider, "model", model}
	series := &spendSeries{micros: newMetric(abi.Counter, "spend_micros_total", labels...), unpriced: newMetric(abi.Counter, "unpriced_calls_total", labels...)}
	tenant.spend[[2]string{strings.Clone(provider), strings.Clone(model)}] = series
	return series
}

// book counts a use under its tenant.
func (m *Metrics) book(u *limit.Use, hasPrices bool) {
	tenant := m.tenant(u.Call.FoldedTenant())
	m.addTokens(&tenant.tokens, &u.Tokens)
	calls := int64(1)
	if u.Fetched { // it was counted with its receipt
		calls = 0
	}
	m.add(&tenant.calls, calls)
	if !hasPrices {
		return
	}
	series := m.spend(tenant, u.Call.ProviderName(), u.Call.ShownModel(u.Model))
	if !u.Priced {
		m.add(&series.unpriced, calls)
		return
	}
	m.define(&series.micros) // a free model shows as 0
	series.carry += u.Micros
	whole := max(math.Round(series.carry), 0)
	series.carry -= whole
	m.add(&series.micros, int64(whole))
}
