package telemetry

import (
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/policy"
)

// Fleet reports on one plugin's dealings with the rate limit service. It is part of a fleet.Link.
type Fleet struct {
	metrics *Metrics
	cluster string
	up      *metric
	events  [fleet.NumEvents]*metric
	down    bool
	// logged keeps a service that comes and goes from flooding the log.
	logged bucket.Bucket
}

// Fleet defines the series of a configuration's fleet.
func (m *Metrics) Fleet(config *policy.Config) *Fleet {
	f := &Fleet{metrics: m, cluster: config.Fleet.Cluster, up: m.lookUp(abi.Gauge, "fleet_up", "plugin", config.Name)}
	for event, outcome := range [...]string{fleet.Answered: "ok", fleet.AnsweredLate: "slow", fleet.Failed: "failed"} {
		f.events[event] = m.lookUp(abi.Counter, "fleet_calls_total", "outcome", outcome)
	}
	f.events[fleet.Unleased] = m.lookUp(abi.Counter, "fleet_unleased_total")
	for _, series := range f.events {
		m.define(series)
	}
	return f
}

// Note implements fleet.Link.
func (f *Fleet) Note(event fleet.Event) { f.metrics.add(f.events[event], 1) }

// Health implements fleet.Link.
func (f *Fleet) Health(problem string) {
	wasDown := f.down
	f.down = problem != ""
	if f.down {
		f.metrics.record(f.up, 0)
		f.log(abi.LogWarn, "counts as down, as "+problem)
		return
	}
	f.metrics.record(f.up, 1)
	if wasDown {
		f.log(abi.LogInfo, "is up again")
	}
}

func (f *Fleet) log(level abi.LogLevel, news string) {
	lines, now := bucket.Rate{Amount: 2, Window: time.Minute, Burst: 20}, f.metrics.host.Uptime()
	if f.logged.Wait(lines, now, 1) <= 0 {
		f.logged.Take(lines, now, 1)
		f.metrics.host.Log(level, "llmlimit: the rate limit service in the cluster "+strconv.Quote(f.cluster)+" "+news)
	}
}
