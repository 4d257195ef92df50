package telemetry

import (
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/policy"
)

// Charged implements admission.Observer.
func (m *Metrics) Charged(call *policy.Call, l *policy.Limit, spent limit.Cost) {
	if spent == (limit.Cost{}) {
		return
	}
	series := m.limit(l.Name, call.FoldedTenant())
	for i, meter := range l.Meters {
		if i == 0 || l.Meters[i-1].Unit != meter.Unit {
			m.add(&series[meter.Unit], spent[meter.Unit])
		}
	}
}

// WouldRefuse implements admission.Observer.
func (m *Metrics) WouldRefuse(call *policy.Call, class policy.Class, reason string) {
	m.Refusal(call, class, "shadow", reason)
}

// IsModel implements limit.Namer.
func (m *Metrics) IsModel(call *policy.Call) bool {
	return m.models[[2]string{call.ProviderName(), call.ShownModel(call.Model)}] != nil
}

// Waiting implements admission.Observer.
func (m *Metrics) Waiting(change int64) { m.add(&m.queueDepth, change) }

// Waited implements admission.Observer.
func (m *Metrics) Waited(d time.Duration) { m.record(&m.queueWait, d.Milliseconds()) }

// BudgetReporter implements admission.Observer. Gauges cannot be merged, so past the bound on tenants a budget has none.
// Nor has one whose name takes a model that may be made up: one that has neither a price of its own nor been served.
func (m *Metrics) BudgetReporter(call *policy.Call, r *limit.Reservation, budget *policy.Meter) fleet.Reporter {
	owner, mayBeMadeUp := "all", false
	for i, selector := range r.Limit.Per {
		value := r.Selected(selector)
		if selector.Kind == policy.SelectModel {
			mayBeMadeUp = r.PricedAs() != value && !m.IsModel(call)
		}
		value = call.ShownBucket(selector, value)
		if i > 0 {
			value = owner + "/" + value
		}
		owner = value
	}
	key := seriesKey{r.Limit.Name, shortLabel(owner), budget.Name}
	if series := m.budgets[key]; series != nil {
		return series
	}
	if mayBeMadeUp || len(m.budgets) >= maxTenants {
		return nil
	}
	key[1] = strings.Clone(key[1])
	labels := []string{"limit", key[0], "tenant", key[1], "meter", key[2]}
	m.budgets[key] = &budgetSeries{m, newMetric(abi.Gauge, "budget_spent_micros", labels...), newMetric(abi.Gauge, "budget_micros", labels...)}
	return m.budgets[key]
}

// budgetSeries is a fleet.Reporter.
type budgetSeries struct {
	metrics       *Metrics
	spent, budget metric
}

func (s *budgetSeries) Spent(spent, budget int64) {
	s.metrics.record(&s.spent, spent)
	s.metrics.record(&s.budget, budget)
}

func (s *budgetSeries) Lapsed() { s.metrics.record(&s.spent, 0) }
