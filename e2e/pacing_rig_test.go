package e2e

import (
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/demo/crowd"
	"github.com/llmlimit/llmlimit/e2e/rig"
)

// pacingTargets are serve, the newest Envoy with the flag, and the oldest with the pair.
func pacingTargets() []rig.Target {
	flagged := rig.InEnvoy(rig.Flag)
	return []rig.Target{rig.Serve, flagged[len(flagged)-1], rig.InEnvoy(rig.Pair)[0]}
}

// paced is a scenario's run through one proxy.
type paced struct {
	*crowd.Lane
	target rig.Target
}

// contest is a scenario with no filter, and through each of pacingTargets.
type contest struct {
	name, config string
	scenario     crowd.Scenario
	without      *crowd.Lane
	with         []*paced
}

func newContest(name, config string, s crowd.Scenario) *contest {
	return &contest{name: name, config: config, scenario: s}
}

// setUp gives the contest fresh providers and proxies.
func (c *contest) setUp(t *testing.T) {
	t.Helper()
	c.without, c.with = crowd.NewLane(c.scenario), nil
	server := httptest.NewServer(c.without)
	t.Cleanup(server.Close)
	c.without.URL = server.URL
	for _, target := range pacingTargets() {
		p := &paced{Lane: crowd.NewLane(c.scenario), target: target}
		p.URL = rig.Start(t, rig.Setup{Target: target, Config: c.config, Upstream: p.Lane}).URL
		c.with = append(c.with, p)
	}
}

// play runs all the contests' lanes, a gap apart, and cuts them off at the deadline.
func play(t *testing.T, gap, deadline time.Duration, contests ...*contest) {
	t.Helper()
	repeatIfStalled(t, func() time.Duration { return playOnce(t, gap, deadline, contests) })
}

// repeatIfStalled repeats a run in which the machine stalled, whatever its figures: it is not the scenario.
func repeatIfStalled(t *testing.T, run func() (late time.Duration)) {
	t.Helper()
	const runs, stall = 3, 700 * time.Millisecond
	for range runs {
		late := run()
		if late < stall {
			return
		}
		t.Logf("the machine stalled: a call went %v late", late)
	}
}

func playOnce(t *testing.T, gap, deadline time.Duration, contests []*contest) (late time.Duration) {
	t.Helper()
	var lanes []*crowd.Lane
	for _, c := range contests {
		c.setUp(t)
		for _, p := range c.with {
			lanes = append(lanes, p.Lane)
		}
	}
	// These end soonest, so they start last.
	for _, c := range contests {
		lanes = append(lanes, c.without)
	}
	if err := crowd.Run(t.Context(), gap, deadline, lanes...); err != nil {
		t.Fatal(err)
	}
	for _, l := range lanes {
		late = max(late, l.Late)
	}
	return late
}

// judge logs each lane's figures, and checks each run through a proxy in a subtest.
func (c *contest) judge(t *testing.T, check func(t *testing.T, p *paced, got crowd.Figures)) {
	t.Helper()
	t.Logf("%s/no filter: %s", c.name, describeFigures(c.without.Figures()))
	for _, p := range c.with {
		t.Run(c.name+"/"+p.target.String(), func(t *testing.T) {
			got := p.Figures()
			t.Logf("%s/%v: %s", c.name, p.target, describeFigures(got))
			check(t, p, got)
		})
	}
}

func describeFigures(f crowd.Figures) string {
	return fmt.Sprintf("%d of %d succeed in %.1f s; of %d attempts upstream %d are refused, %d after the first wave",
		f.Succeeded, f.Calls, f.Took.Seconds(), f.Received, f.Refused, f.AfterFirstWave)
}

// within logs a figure, and fails the test unless it is between the bounds.
func within(t *testing.T, name string, figure, least, most float64) {
	t.Helper()
	if least <= figure && figure <= most {
		t.Logf("%s: %.3g", name, figure)
	} else {
		t.Errorf("%s: %.3g, want %g to %g", name, figure, least, most)
	}
}

func ratio[T int | time.Duration](part, whole T) float64 { return float64(part) / float64(whole) }

func (p *paced) wantNoFailure(t *testing.T) {
	t.Helper()
	for _, o := range p.Outcomes {
		if o.Error != "" {
			t.Errorf("%d calls failed, the first with %+v", len(p.Outcomes)-p.Figures().Succeeded, o)
			return
		}
	}
}
