package simulate

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Report sets a workload's two runs side by side.
type Report struct {
	Title   string `json:"title,omitempty"`
	Seed    uint64 `json:"seed"`
	Without Side   `json:"without_filter"`
	With    Side   `json:"with_filter"`
}

// Side is one run's figures.
type Side struct {
	Summary
	Ideal Seconds `json:"ideal_s"`
	// CapacityUsed is taken until the last arrival or admission in either run.
	CapacityUsed float64        `json:"capacity_used"`
	Groups       []GroupSummary `json:"groups"`
	Run          *Run           `json:"-"`
}

// GroupSummary counts one group's calls.
type GroupSummary struct {
	Name string `json:"name"`
	Summary
}

// Compare runs a workload without the filter and with it.
func Compare(ctx context.Context, w *Workload, o Options) (*Report, error) {
	var with, without *Run
	runs, ctx := errgroup.WithContext(ctx)
	runs.Go(func() (err error) {
		with, err = WithFilter(ctx, w, o)
		return err
	})
	runs.Go(func() (err error) {
		without, err = WithoutFilter(ctx, w, o.Seed)
		return err
	})
	if err := runs.Wait(); err != nil {
		return nil, err
	}
	until := max(with.lastDemand(), without.lastDemand())
	return &Report{Title: w.Title, Seed: o.Seed, Without: without.side(until), With: with.side(until)}, nil
}

func (r *Run) side(until time.Duration) Side {
	s := Side{Summary: r.Summary(), Ideal: r.Ideal(), CapacityUsed: math.Round(r.CapacityUsed(until)*1e4) / 1e4, Run: r}
	for _, g := range r.workload.Callers {
		s.Groups = append(s.Groups, GroupSummary{g.Name, r.Summary(g.Name)})
	}
	return s
}

// Table returns the figures as text, with a part for each group if there are several.
func (r *Report) Table() string {
	var out strings.Builder
	if r.Title != "" {
		out.WriteString(r.Title + "\n\n")
	}
	writeRow(&out, "", "without filter", "with filter")
	writeSummaries(&out, &r.Without.Summary, &r.With.Summary)
	writeRow(&out, "Ideal time for those accepted", r.Without.Ideal.String(), r.With.Ideal.String())
	if r.Without.CapacityUsed+r.With.CapacityUsed > 0 {
		writeRow(&out, "Capacity used", percent(r.Without.CapacityUsed), percent(r.With.CapacityUsed))
	}
	if len(r.With.Groups) > 1 {
		for i, g := range r.With.Groups {
			fmt.Fprintf(&out, "\n[%s]\n", g.Name)
			writeSummaries(&out, &r.Without.Groups[i].Summary, &g.Summary)
		}
	}
	return out.String()
}

var summaryRows = []struct {
	label string
	cell  func(*Summary) string
}{
	{"Calls", func(s *Summary) string { return strconv.Itoa(s.Calls) }},
	{"  succeeded", func(s *Summary) string { return strconv.Itoa(s.Succeeded) }},
	{"  failed", func(s *Summary) string { return strconv.Itoa(s.Failed) }},
	{"Answers thrown away", func(s *Summary) string { return strconv.Itoa(s.ThrownAway) }},
	{"Attempts refused upstream", func(s *Summary) string { return strconv.Itoa(s.RefusedUpstream) }},
	{"  after the first wave", func(s *Summary) string { return strconv.Itoa(s.AfterFirstWave) }},
	{"Attempts refused locally", func(s *Summary) string { return strconv.Itoa(s.RefusedLocally) }},
	{"Attempts held", func(s *Summary) string { return strconv.Itoa(s.Held) }},
	{"Latency of successes, median", func(s *Summary) string { return s.Latency.P50.String() }},
	{"  95th percentile", func(s *Summary) string { return s.Latency.P95.String() }},
	{"  99th percentile", func(s *Summary) string { return s.Latency.P99.String() }},
	{"Time to finish", func(s *Summary) string { return s.Finish.String() }},
}

func writeSummaries(out *strings.Builder, without, with *Summary) {
	for _, row := range summaryRows {
		writeRow(out, row.label, row.cell(without), row.cell(with))
	}
}

func writeRow(out *strings.Builder, label, without, with string) {
	fmt.Fprintf(out, "%-30s %15s %13s\n", label, without, with)
}

// String gives a dash for 0, which is the time of no calls.
func (s Seconds) String() string {
	if s == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f s", float64(s))
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
