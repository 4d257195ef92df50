package filter

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	// The host never frees a metric, so each family has a bound on its label
	// values. Past it, the value that callers choose becomes "other".
	maxModels, maxTenants, maxNamed = 100, 500, 2000
	maxLabelSize                    = 64
	other                           = "other"
)

// metric is one series, which is defined in the host when it is first used.
type metric struct {
	kind    abi.MetricKind
	name    string
	id      uint32
	defined bool
}

// newMetric names a series. The host has no labels, so they go in the name, in the
// form from which Istio, and envoy.yaml, extract them.
func newMetric(kind abi.MetricKind, family string, labels ...string) metric {
	var name strings.Builder
	name.WriteString("llmlimit_" + family)
	for i := 0; i < len(labels); i += 2 {
		name.WriteString(labels[i] + "=.=" + hideFromExtractors(cleanLabel(labels[i+1])) + ";.;")
	}
	return metric{kind: kind, name: name.String()}
}

// cleanLabel keeps a caller's text from breaking a metric's name or a log line.
func cleanLabel(value string) string {
	if value == "" {
		return "none"
	}
	value = shortLabel(value)
	for i := range len(value) {
		if !fitsLabel(rune(value[i])) {
			return strings.Map(func(r rune) rune {
				if fitsLabel(r) {
					return r
				}
				return '_'
			}, value)
		}
	}
	return value
}

func fitsLabel(r rune) bool {
	return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || 'A' <= r && r <= 'Z' ||
		r == '-' || r == '.' || r == ':' || r == '/' || r == '@' || r == '+'
}

// shortLabel ends a long value with its checksum, since names such as SPIFFE ids differ only at their ends.
func shortLabel(value string) string {
	if len(value) <= maxLabelSize {
		return value
	}
	sum := "-" + hex.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(value))))
	return value[:maxLabelSize-len(sum)] + sum
}

// extracted is text that Istio's or Envoy Gateway's bootstrap cuts out of any metric's
// name, which would give that series a label of theirs.
var extracted = [...]string{"cache.", "component.", "tag.", "wasm_filter.", "rbac.", "circuit_breakers.", ".zone.", ".shadow_", ".istio_dry_run_"}

func hideFromExtractors(value string) string {
	for _, text := range extracted {
		if strings.Contains(value, text) {
			value = strings.ReplaceAll(value, text, strings.ReplaceAll(text, ".", "_"))
		}
	}
	return value
}

type modelSeries struct {
	calls    [len(outcomeNames)]metric
	tokens   [len(tokenKinds)]metric
	headroom [wire.NumMeters]metric
}

type limitSeries [policy.NumUnits]metric

type metrics struct {
	host abi.Host

	queueDepth, queueWait, retriesSaved, proxyRetries, evictions metric

	models map[[2]string]*modelSeries
	limits map[[2]string]*limitSeries
	named  map[seriesKey]*metric
	// refusedTenants is how many of the named series are for a tenant.
	refusedTenants int
	// announcers is how many plugins stand behind each series of llmlimit_info.
	announcers map[*metric]int
	budgets    map[seriesKey]*budgetSeries
}

func newMetrics(host abi.Host) *metrics {
	return &metrics{
		host:         host,
		queueDepth:   newMetric(abi.Gauge, "queue_depth"),
		queueWait:    newMetric(abi.Histogram, "queue_wait_ms"),
		retriesSaved: newMetric(abi.Counter, "retries_saved_total"),
		proxyRetries: newMetric(abi.Counter, "proxy_retries_total"),
		evictions:    newMetric(abi.Counter, "evictions_total"),
		models:       map[[2]string]*modelSeries{},
		limits:       map[[2]string]*limitSeries{},
		named:        map[seriesKey]*metric{},
		announcers:   map[*metric]int{},
	}
}

func (m *metrics) define(series *metric) bool {
	if !series.defined {
		series.id, series.defined = m.host.DefineMetric(series.kind, series.name)
	}
	return series.defined
}

func (m *metrics) add(series *metric, delta int64) {
	if (delta > 0 || delta < 0 && series.kind == abi.Gauge) && m.define(series) {
		m.host.AddToMetric(series.id, delta)
	}
}

func (m *metrics) record(series *metric, value int64) {
	if m.define(series) {
		m.host.RecordMetric(series.id, uint64(max(value, 0)))
	}
}

// model returns a model's series. A name earns its own only by being served, so
// made-up ones, and anything secret put in their place, never become labels.
func (m *metrics) model(provider, model string, served bool) *modelSeries {
	if series := m.models[[2]string{provider, model}]; series != nil {
		return series
	}
	if model != other && (!served || len(m.models) >= maxModels) {
		return m.model(provider, other, true)
	}
	series := &modelSeries{}
	for i, name := range outcomeNames {
		series.calls[i] = newMetric(abi.Counter, "calls_total", "provider", provider, "model", model, "outcome", name)
	}
	for i, kind := range tokenKinds {
		series.tokens[i] = newMetric(abi.Counter, "tokens_total", "provider", provider, "model", model, "kind", kind)
	}
	for meter := range wire.NumMeters {
		series.headroom[meter] = newMetric(abi.Gauge, "headroom_percent", "provider", provider, "model", model, "meter", meter.String())
	}
	m.models[[2]string{strings.Clone(provider), strings.Clone(model)}] = series
	return series
}

func (m *metrics) limit(name, tenant string) *limitSeries {
	tenant = shortLabel(strings.ToLower(tenant))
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
func (m *metrics) lookUp(kind abi.MetricKind, family string, labels ...string) *metric {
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

func (m *metrics) refusal(provider, tenant string, class policy.Class, source, reason string) {
	const byCause, byTenant = "refusals_total", "tenant_refusals_total"
	if len(m.named) >= maxNamed && m.named[seriesKey{byCause, provider, string(class), source, reason}] == nil {
		provider, reason = other, other
	}
	m.add(m.lookUp(abi.Counter, byCause, "provider", provider, "class", string(class), "source", source, "reason", reason), 1)

	tenant = shortLabel(strings.ToLower(tenant))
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

// start defines the series that should read 0 until something happens, as Prometheus
// cannot see the step by which a counter first appears.
func (m *metrics) start() {
	for _, series := range []*metric{&m.queueDepth, &m.queueWait, &m.retriesSaved, &m.proxyRetries, &m.evictions} {
		m.define(series)
	}
	for _, kind := range []string{"policy", "internal", "state"} {
		m.define(m.lookUp(abi.Counter, "errors_total", "kind", kind))
	}
}

func (m *metrics) fault(kind string) { m.add(m.lookUp(abi.Counter, "errors_total", "kind", kind), 1) }

func (m *metrics) stateEvent(event state.Event) {
	if event == state.Evicted {
		m.add(&m.evictions, 1)
	} else {
		m.fault("state")
	}
}
