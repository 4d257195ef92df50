// Command demo sends the official Go SDKs, at their default retries, at a simulated
// provider: once directly, and once through llmlimit with an empty configuration.
// Everything stays on 127.0.0.1.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/signal"
	"time"

	"github.com/llmlimit/llmlimit/e2e/demo/crowd"
	"github.com/llmlimit/llmlimit/e2e/sdk"
	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
)

var scenarios = []struct {
	name string
	crowd.Scenario
}{
	{"Burst of 120, OpenAI", crowd.Burst(sdk.GoOpenAI, 20)},
	{"Burst of 120, Anthropic", crowd.Burst(sdk.GoAnthropic, 20)},
	{"15 s at 130% of the limit", crowd.Limited(sdk.GoOpenAI, crowd.NearlyEmpty, crowd.Steady(1.3, 15*time.Second))},
	{"60 calls in 6 s of overload", crowd.Overload(sdk.GoAnthropic)},
	{"50 calls on a spent quota", crowd.SpentQuota(sdk.GoOpenAI)},
	{"10% refused at random", refusedAtRandom(crowd.Limited(sdk.GoOpenAI, 0, crowd.Steady(1, 15*time.Second)))},
}

func refusedAtRandom(s crowd.Scenario) crowd.Scenario {
	s.Provider.Faults = []provider.Fault{{Class: provider.Throttle, Share: 0.1}}
	return s
}

const (
	gap      = 500 * time.Millisecond
	patience = 2 * time.Minute
)

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(out io.Writer) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var lanes []*crowd.Lane
	for _, s := range scenarios {
		without, with := crowd.NewLane(s.Scenario), crowd.NewLane(s.Scenario)
		direct, upstream := httptest.NewServer(without), httptest.NewServer(with)
		defer direct.Close()
		defer upstream.Close()
		proxy, err := host.NewProxy(ctx, host.ProxyConfig{
			Upstream: upstream.URL, Workers: 2,
			OnProgress: func(step string) { fmt.Fprintf(os.Stderr, "demo: %s, which is then cached\n", step) },
		})
		if err != nil {
			return err
		}
		defer proxy.Close()
		front := httptest.NewServer(proxy)
		defer front.Close()
		without.URL, with.URL = direct.URL, front.URL
		lanes = append(lanes, without, with)
	}

	fmt.Fprintf(out, "The official Go SDKs are calling a simulated provider that has room for %d calls a\n"+
		"second. Each burst comes when its limit is %.0f%% spent. This takes about 25 seconds.\n\n", crowd.PerSecond, 100*crowd.NearlyEmpty)
	if err := crowd.Run(ctx, gap, patience, lanes...); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return fmt.Errorf("stopped before the calls had ended: %w", context.Cause(ctx))
	}
	printTable(out, lanes)
	return nil
}

// printTable takes each scenario's lane without the filter, and then the one with it.
func printTable(out io.Writer, lanes []*crowd.Lane) {
	const row = "%-28s %-8s %9s %17s %21s %7s\n"
	fmt.Fprintf(out, row, "", "llmlimit", "succeeded", "refused upstream", "after the first wave", "time")
	for i, l := range lanes {
		name, filter := scenarios[i/2].name, "without"
		if i%2 == 1 {
			name, filter = "", "with"
		}
		f := l.Figures()
		fmt.Fprintf(out, row, name, filter, fmt.Sprintf("%d/%d", f.Succeeded, f.Calls), fmt.Sprint(f.Refused), fmt.Sprint(f.AfterFirstWave), fmt.Sprintf("%.1f s", f.Took.Seconds()))
	}
	fmt.Fprintf(out, "\nThe limit allows no burst to finish in under %.1f s.\n", lanes[0].Ideal().Seconds())
}
