// Package telemetry writes the filter's metrics, its fields for the access log, and its log lines.
// No credential and no prompt reaches any of them. It must not import exchange, admission or filter.
package telemetry

import (
	"strings"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	// The host never frees a metric, so each family has a bound on its label
	// values. Past it, the value that callers choose becomes "other".
	maxModels, maxTenants, maxNamed = 100, 500, 2000
	maxAccounts, maxSpendSeries     = 200, 2000
	other                           = "other"
)

type callSeries struct {
	calls    [len(outcomeNames)]metric
	tokens   tokenSeries
	headroom headroomSeries
	labels   []string
	accounts map[string]*headroomSeries
}

// newCallSeries names the series of the calls that share some labels. Their families start with prefix.
func newCallSeries(prefix string, labels ...string) *callSeries {
	series := &callSeries{
		tokens: newTokenSeries(prefix+"tokens_total", labels...), headroom: newHeadroomSeries(prefix+"headroom_percent", labels...),
		labels: labels, accounts: map[string]*headroomSeries{},
	}
	for i, name := range outcomeNames {
		series.calls[i] = newMetric(abi.Counter, prefix+"calls_total", append(labels, "outcome", name)...)
	}
	return series
}

type limitSeries [policy.NumUnits]metric

// Metrics is the series of one VM. Its plugins share them, since the host never frees a metric.
type Metrics struct {
	host abi.Host

	queueDepth, queueWait, retriesSaved, proxyRetries, evictions metric

	models map[[2]string]*callSeries
	limits map[[2]string]*limitSeries
	// upstreams is by name. The configuration bounds them.
	upstreams map[string]*upstreamSeries
	named     map[seriesKey]*metric
	// refusedTenants is how many of the named series are for a tenant.
	refusedTenants int
	// announcers is how many plugins stand behind each series of llmlimit_info.
	announcers map[*metric]int
	budgets    map[seriesKey]*budgetSeries
	tenants    map[string]*tenantSeries
	// These count the series that the models and the tenants have.
	accounts, spendSeries int
}

// New returns the metrics of a VM.
func New(host abi.Host) *Metrics {
	return &Metrics{
		host:         host,
		queueDepth:   newMetric(abi.Gauge, "queue_depth"),
		queueWait:    newMetric(abi.Histogram, "queue_wait_ms"),
		retriesSaved: newMetric(abi.Counter, "retries_saved_total"),
		proxyRetries: newMetric(abi.Counter, "proxy_retries_total"),
		evictions:    newMetric(abi.Counter, "evictions_total"),
		models:       map[[2]string]*callSeries{},
		limits:       map[[2]string]*limitSeries{},
		upstreams:    map[string]*upstreamSeries{},
		named:        map[seriesKey]*metric{},
		budgets:      map[seriesKey]*budgetSeries{},
		tenants:      map[string]*tenantSeries{},
		announcers:   map[*metric]int{},
	}
}

func (m *Metrics) define(series *metric) bool {
	if !series.defined {
		series.id, series.defined = m.host.DefineMetric(series.kind, series.name)
	}
	return series.defined
}

func (m *Metrics) add(series *metric, delta int64) {
	if (delta > 0 || delta < 0 && series.kind == abi.Gauge) && m.define(series) {
		m.host.AddToMetric(series.id, delta)
	}
}

func (m *Metrics) record(series *metric, value int64) {
	if m.define(series) {
		m.host.RecordMetric(series.id, uint64(max(value, 0)))
	}
}

// model returns a model's series. A name earns its own only by being served, so
// made-up ones, and anything secret put in their place, never become labels.
func (m *Metrics) model(provider, model string, served bool) *callSeries {
	if series := m.models[[2]string{provider, model}]; series != nil {
		return series
	}
	if model != other && (!served || len(m.models) >= maxModels) {
		return m.model(provider, other, true)
	}
	provider, model = strings.Clone(provider), strings.Clone(model)
	series := newCallSeries("", "provider", provider, "model", model)
	m.models[[2]string{provider, model}] = series
	return series
}

func (m *Metrics) limit(name, tenant string) *limitSeries {
	tenant = shortLabel(tenant)
	if series := m.limits[[2]string{name, tenant}]; series != nil {
		return series
	}
	if tenant != other && len(m.limits) >= maxTenants {
		return m.limit(name, other)
	}
	if name != other && len(m.limits) >= maxTenants+maxNamed {
		return m.limit(other, other)
	}
	series := &limitSeries{}
	for unit := range policy.NumUnits {
		series[unit] = newMetric(abi.Counter, "used_total", "limit", name, "tenant", tenant, "meter", unit.String())
	}
	m.limits[[2]string{strings.Clone(name), strings.Clone(tenant)}] = series
	return series
}

// seriesKey is a family and up to four labels' values.
type seriesKey [5]string

// lookUp returns a series of a family, whose labels are given as names and values.
func (m *Metrics) lookUp(kind abi.MetricKind, family string, labels ...string) *metric {
	key := seriesKey{family}
	for i := 1; i < len(labels); i += 2 {
		key[1+i/2] = labels[i]
	}
	if series := m.named[key]; series != nil {
		return series
	}
	var kept seriesKey
	for i := range key {
		kept[i] = strings.Clone(key[i])
	}
	series := newMetric(kind, family, labels...)
	m.named[kept] = &series
	return &series
}

// Refusal counts a refusal when it is decided, which for a 200 or in shadow is not how the call ends.
func (m *Metrics) Refusal(call *policy.Call, class policy.Class, source, reason string) {
	provider, tenant := call.ProviderName(), call.FoldedTenant()
	const byCause, byTenant = "refusals_total", "tenant_refusals_total"
	if len(m.named) >= maxNamed && m.named[seriesKey{byCause, provider, string(class), source, reason}] == nil {
		provider, reason = other, other
	}
	m.add(m.lookUp(abi.Counter, byCause, "provider", provider, "class", string(class), "source", source, "reason", reason), 1)

	tenant = shortLabel(tenant)
	series := m.named[seriesKey{byTenant, tenant, source, reason}]
	if series == nil {
		if m.refusedTenants >= maxTenants {
			tenant = other
		} else {
			m.refusedTenants++
		}
		series = m.lookUp(abi.Counter, byTenant, "tenant", tenant, "source", source, "reason", reason)
	}
	m.add(series, 1)
}

// Start defines the series that should read 0 until something happens, as Prometheus
// cannot see the step by which a counter first appears.
func (m *Metrics) Start() {
	for _, series := range []*metric{&m.queueDepth, &m.queueWait, &m.retriesSaved, &m.proxyRetries, &m.evictions} {
		m.define(series)
	}
	for _, kind := range []string{"policy", "internal", "state"} {
		m.define(m.lookUp(abi.Counter, "errors_total", "kind", kind))
	}
}

// Fault counts an error of a kind: policy, internal or state.
func (m *Metrics) Fault(kind string) { m.add(m.lookUp(abi.Counter, "errors_total", "kind", kind), 1) }

// StateEvent counts an event in shared data.
func (m *Metrics) StateEvent(event state.Event) {
	if event == state.Evicted {
		m.add(&m.evictions, 1)
	} else {
		m.Fault("state")
	}
}

// ProxyRetries counts retries that Envoy has made at the filter's request.
func (m *Metrics) ProxyRetries(count int64) { m.add(&m.proxyRetries, count) }
