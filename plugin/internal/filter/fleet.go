package filter

import (
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// link is the plugin as its fleet sees it.
type link struct {
	*plugin
	headers wire.Headers
	up      *metric
	events  [fleet.NumEvents]*metric
	down    bool
	// logged keeps a service that comes and goes from flooding the log.
	logged bucket.Bucket
}

func (p *plugin) joinFleet() {
	m, config := p.metrics, &p.config.Fleet
	l := &link{plugin: p, up: m.lookUp(abi.Gauge, "fleet_up", "plugin", p.config.Name), headers: wire.Headers{
		{":method", "POST"}, {":path", fleet.Path}, {":authority", config.Authority},
		{"content-type", "application/grpc"}, {"te", "trailers"},
	}}
	for event, outcome := range [...]string{fleet.Answered: "ok", fleet.AnsweredLate: "slow", fleet.Failed: "failed"} {
		l.events[event] = m.lookUp(abi.Counter, "fleet_calls_total", "outcome", outcome)
	}
	l.events[fleet.Unleased] = m.lookUp(abi.Counter, "fleet_unleased_total")
	for _, series := range l.events {
		m.define(series)
	}
	p.fleet = fleet.New(p.space, config, p.config.Capacity, l, p.host.Uptime(), p.host.Now())
	p.ledger.Join(p.fleet, p.config)
}

func (l *link) Call(frame []byte, timeout time.Duration) (token uint32, ok bool) {
	return l.host.Call(l.config.Fleet.Cluster, l.headers, frame, timeout)
}

func (l *link) Wake(at, now time.Duration) { l.wakeAt(at, now) }

func (l *link) Leased(line state.ID, now time.Duration) {
	if l.queue.Nudge(line, now) {
		l.wakeAt(now, now)
	}
}

func (l *link) Note(event fleet.Event) { l.metrics.add(l.events[event], 1) }

func (l *link) Health(problem string) {
	wasDown := l.down
	l.down = problem != ""
	if l.down {
		l.metrics.record(l.up, 0)
		l.logHealth(abi.LogWarn, "counts as down, as "+problem)
		return
	}
	l.metrics.record(l.up, 1)
	if wasDown {
		l.logHealth(abi.LogInfo, "is up again")
	}
}

func (l *link) logHealth(level abi.LogLevel, news string) {
	lines, now := bucket.Rate{Amount: 2, Window: time.Minute, Burst: 20}, l.host.Uptime()
	if l.logged.Wait(lines, now, 1) > 0 {
		return
	}
	l.logged.Take(lines, now, 1)
	l.host.Log(level, "llmlimit: the rate limit service in the cluster "+strconv.Quote(l.config.Fleet.Cluster)+" "+news)
}

// OnAnswer implements abi.Caller.
func (p *plugin) OnAnswer(token uint32, size int) {
	defer p.rescue()
	headers, body := p.host.Answer(size)
	// A gRPC error has no body. Envoy's own replies to a gRPC call take that form too.
	const maxDetail = 200
	detail := headers.Get("grpc-message")
	if detail != "" {
		detail = strconv.Quote(detail[:min(len(detail), maxDetail)])
	}
	p.fleet.Answered(token, body, detail, p.host.Uptime())
}

func awaitsLease(d *gate.Decision) bool {
	claim, ok := d.Gate.(*limit.Reservation)
	return ok && claim.AwaitsLease()
}

// stopWaitingForLeases reports whether a refusal may mean only that the call cannot
// be held for the service. That is no reason to refuse it.
func (c *call) stopWaitingForLeases() (waited bool) {
	for i := range c.reservations {
		waited = c.reservations[i].StopWaiting() || waited
	}
	return waited
}

// budgetSeries is a fleet.Reporter.
type budgetSeries struct {
	metrics       *metrics
	spent, budget metric
}

func (s *budgetSeries) Spent(spent, budget int64) {
	s.metrics.record(&s.spent, spent)
	s.metrics.record(&s.budget, budget)
}

func (s *budgetSeries) Lapsed() { s.metrics.record(&s.spent, 0) }

// followBudgets gives a claim's budgets their gauges. Gauges cannot be merged,
// so past the bound on tenants a budget has none.
func (c *call) followBudgets(claim *limit.Reservation) {
	m := c.plugin.metrics
	owner, known := c.budgetOwner(claim)
	claim.Follow(func(meter *policy.Meter) fleet.Reporter {
		key := seriesKey{claim.Limit.Name, shortLabel(owner), meter.Name}
		if series := m.budgets[key]; series != nil {
			return series
		}
		if !known || len(m.budgets) >= maxTenants {
			return nil
		}
		labels := []string{"limit", key[0], "tenant", key[1], "meter", key[2]}
		series := &budgetSeries{m, newMetric(abi.Gauge, "budget_spent_micros", labels...), newMetric(abi.Gauge, "budget_micros", labels...)}
		key[1] = strings.Clone(key[1])
		if m.budgets == nil {
			m.budgets = map[seriesKey]*budgetSeries{}
		}
		m.budgets[key] = series
		return series
	})
}

// budgetOwner names a budget's bucket. known is false if that takes a model's name
// that may be made up: one that has neither a price of its own nor been served.
func (c *call) budgetOwner(claim *limit.Reservation) (owner string, known bool) {
	owner, known = "all", true
	for i, selector := range claim.Limit.Per {
		value := claim.Bucket(selector)
		if selector.Kind == policy.SelectModel {
			known = claim.Price().Model == value || c.plugin.metrics.models[[2]string{c.provider.Name, value}] != nil
		}
		if i > 0 {
			value = owner + "/" + value
		}
		owner = value
	}
	return owner, known
}
