package telemetry

import (
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/policy"
)

type upstreamSeries struct {
	*callSeries
	failovers metric
}

// StartPools defines the upstreams' series, so that their first calls show as a rise.
func (m *Metrics) StartPools(pools []*policy.Pool) {
	for _, p := range pools {
		for _, u := range p.Upstreams {
			if m.upstreams[u.Name] != nil {
				continue
			}
			series := &upstreamSeries{newCallSeries("upstream_", "upstream", u.Name), newMetric(abi.Counter, "failovers_total", "upstream", u.Name)}
			m.upstreams[u.Name] = series
			m.define(&series.failovers)
			for outcome := range series.calls {
				m.define(&series.calls[outcome])
			}
		}
	}
}

func (m *Metrics) reportUpstream(r *Result) {
	series := m.upstreams[r.Call.Upstream.Name]
	m.add(&series.calls[r.Outcome], 1)
	if r.Served && r.Demand.Spends {
		m.addTokens(&series.tokens, &r.Use.Tokens)
	}
	if r.FailedOver {
		m.add(&series.failovers, 1)
	}
	if r.Limits != nil {
		m.recordHeadroom(&series.headroom, r)
	}
	m.logField("llmlimit_upstream", r.Call.Upstream.Name)
}
