package telemetry

import (
	"cmp"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/policy"
)

// Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	CutOff Outcome = iota
	OK
	RefusedUpstream
	RefusedLocally
	Error
)

var outcomeNames = [...]string{"cut_off", "ok", "refused_upstream", "refused_local", "error"}

// Refused reports either kind of refusal.
func (o Outcome) Refused() bool { return o == RefusedUpstream || o == RefusedLocally }

// Result is all that is reported of a finished call.
type Result struct {
	Call    *policy.Call
	Demand  *limit.Demand
	Outcome Outcome
	// Served means that the provider has answered with content.
	Served bool
	Use    *limit.Use
	// HasPrices means that the configuration has a price list.
	HasPrices bool
	// Limits is what the provider's headers said, or nil if none came.
	Limits *wire.Limits
	// AnsweredAt is when they did.
	AnsweredAt time.Duration
	Waited     time.Duration

	// These are for a refusal. Wait is what the caller was told.
	Verdict      *policy.Verdict
	Wait         time.Duration
	RetriesSaved int
	// FailedOver means that the caller was told to retry for another upstream.
	FailedOver bool
	// Fault is how a pool's upstream has failed, such as "status-401", if that is no refusal. A failover hides its status.
	Fault string
}

// Count counts a finished call.
func (m *Metrics) Count(r *Result) {
	d, provider := r.Demand, r.Call.ProviderName()
	series := m.model(provider, r.Call.Model, r.Served)
	m.add(&series.calls[r.Outcome], 1)
	switch {
	case r.Use.Fetched:
		m.addTokens(&m.model(r.Use.Call.ProviderName(), r.Use.Call.Model, true).tokens, &r.Use.Tokens)
	case !r.Served:
	case d.Spends:
		m.addTokens(&series.tokens, &r.Use.Tokens)
	case d.StartsJob || d.Endpoint == "" && strings.EqualFold(r.Call.Headers.Get(":method"), "POST"):
		m.Uncounted(provider, d.Endpoint)
	}
	if r.Use.Call != nil {
		m.book(r.Use, r.HasPrices)
	}
	if r.Limits != nil {
		m.recordHeadroom(&series.headroom, r)
		m.recordAccountHeadroom(series, r)
	}
	if r.Call.Upstream != nil {
		m.reportUpstream(r)
	}
	m.add(&m.retriesSaved, int64(r.RetriesSaved))
}

// headroomSeries has a gauge for each of a provider's meters.
type headroomSeries [wire.NumMeters]struct {
	gauge metric
	// percent was recorded last, and is not recorded again before until.
	percent int64
	until   time.Duration
}

func newHeadroomSeries(family string, labels ...string) (series headroomSeries) {
	for meter := range wire.NumMeters {
		series[meter].gauge = newMetric(abi.Gauge, family, append(labels, "meter", meter.String())...)
	}
	return series
}

// recordAccountHeadroom names an account by its upstream in a pool, or else by its key. Only one that has been served earns a series.
func (m *Metrics) recordAccountHeadroom(model *callSeries, r *Result) {
	if r.Limits[wire.MeterRequests].Limit <= 0 && r.Limits[wire.MeterTokens].Limit <= 0 && r.Limits[wire.MeterInputTokens].Limit <= 0 {
		return
	}
	account := r.Call.AccountName()
	series := model.accounts[account]
	if series == nil && r.Served && m.accounts < maxAccounts {
		series = new(newHeadroomSeries("account_headroom_percent", append([]string{"account", account}, model.labels...)...))
		model.accounts[account] = series
		m.accounts++
	}
	if series != nil {
		m.recordHeadroom(series, r)
	}
}

// recordHeadroom saves a busy worker the host calls for a figure that it has only just recorded.
func (m *Metrics) recordHeadroom(series *headroomSeries, r *Result) {
	for meter := range wire.NumMeters {
		l, last := &r.Limits[meter], &series[meter]
		if l.Limit <= 0 || l.Remaining < 0 {
			continue
		}
		percent := int64(100 * min(1, float64(l.Remaining)/float64(l.Limit)))
		if percent != last.percent || r.AnsweredAt >= last.until {
			last.percent, last.until = percent, r.AnsweredAt+100*time.Millisecond
			m.record(&last.gauge, percent)
		}
	}
}

// Uncounted counts a POST that the provider accepted and may bill, and of which no tokens are known.
// It uses the label kind, which installed proxies already cut from a metric's name.
func (m *Metrics) Uncounted(provider string, endpoint wire.Endpoint) {
	m.add(m.lookUp(abi.Counter, "uncounted_total", "provider", provider, "kind", cmp.Or(string(endpoint), "unknown")), 1)
}

// Unreadable counts a message that is charged an estimate because it could not be read. kind is its transport.
func (m *Metrics) Unreadable(provider, kind string) {
	m.add(m.lookUp(abi.Counter, "unreadable_total", "provider", provider, "kind", kind), 1)
}
