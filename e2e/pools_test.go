package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/pooled"
	"github.com/llmlimit/llmlimit/e2e/rig"
)

// These are the goals of pools, with OpenAI's Go SDK at its default retries and on the real clock.

// startPool returns the URL of a new proxy, with state of its own, in front of the accounts.
func startPool(t *testing.T, target rig.Target, accounts pooled.Accounts) string {
	t.Helper()
	return rig.Start(t, rig.Setup{Target: target, Config: rig.JSON(accounts.Config()), Pooled: accounts.Ports()}).URL
}

func wantNoFailedCall(t *testing.T, f pooled.Figures) {
	t.Helper()
	if f.Failed > 0 {
		t.Errorf("%d of %d calls failed, the first with %+v", f.Failed, f.Calls, f.FirstFailure)
	}
}

// poolRun is one timed run through one proxy.
type poolRun struct {
	name string
	// play returns how late its calls began, and the checks of its figures.
	play func() (late time.Duration, judge func(*testing.T))
}

// TestPoolsUnderLoad plays runs that mostly sleep beside each other, but beside no other test.
func TestPoolsUnderLoad(t *testing.T) {
	var runs []poolRun
	var judges []func(*testing.T)
	repeatIfStalled(t, func() (late time.Duration) {
		runs = nil
		for _, target := range pacingTargets() {
			runs = append(runs, spillRun(t, target))
			for _, fault := range pooled.Faults {
				runs = append(runs, outageRun(t, target, fault))
			}
		}
		judges = make([]func(*testing.T), len(runs))
		lates := make([]time.Duration, len(runs))
		together(len(runs), func(i int) {
			time.Sleep(time.Duration(i) * 107 * time.Millisecond) // so that their calls are not due together
			lates[i], judges[i] = runs[i].play()
		})
		return slices.Max(lates)
	})
	for i, run := range runs {
		t.Run(run.name, judges[i])
	}
}

func spillRun(t *testing.T, target rig.Target) poolRun {
	spill, err := pooled.NewSpill(pooled.NearlyEmpty)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(spill.Close)
	url := startPool(t, target, spill.Accounts)
	return poolRun{"spill/" + target.String(), func() (time.Duration, func(*testing.T)) {
		f := spill.Play(t.Context(), url, 30*time.Second)
		return f.Late, func(t *testing.T) {
			wantNoFailedCall(t, f.Figures)
			within(t, "first tier used", f.Used, 0.95, noBound)
			within(t, "refused/calls", ratio(f.Refused, f.Calls), 0, 0.02)
		}
	}}
}

func outageRun(t *testing.T, target rig.Target, fault pooled.Fault) poolRun {
	outage, err := pooled.NewOutage(fault)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(outage.Close)
	url := startPool(t, target, outage.Accounts)
	return poolRun{string(fault) + "/" + target.String(), func() (time.Duration, func(*testing.T)) {
		f, err := outage.Play(t.Context(), url)
		return f.Late, func(t *testing.T) {
			if err != nil {
				t.Fatal(err)
			}
			wantNoFailedCall(t, f.Figures)
			within(t, "seconds added at p99", f.Added.Seconds(), 0, 1)
			within(t, "seconds until traffic returns", f.Return.Seconds(), 0, 15)
			if fault != pooled.Refusing { // a third of the calls during the fault would be 40
				within(t, "refused", float64(f.Refused), 1, 20)
			}
		}
	}}
}

func TestPoolConversations(t *testing.T) {
	each(t, pacingTargets(), func(t *testing.T, target rig.Target) {
		for name, stored := range map[string]bool{"stored": true, "resent": false} {
			t.Run(name, func(t *testing.T) {
				c, err := pooled.NewConversations(stored)
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(c.Close)
				f := c.Play(t.Context(), startPool(t, target, c.Accounts), startPool(t, target, c.Accounts))
				wantNoFailedCall(t, f.Figures)
				within(t, "refused", float64(f.Refused), 0, 0)
				within(t, "cache hits/one upstream's", f.Hits, 0.9, 1)
				within(t, "the least used account's share", f.Least, 0.15, 1)
			})
		}
	})
}
