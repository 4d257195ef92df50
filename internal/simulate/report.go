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
	// Upstreams is empty without pools. Unpooled counts the attempts that no pool took, which go to the first.
	Upstreams []UpstreamSummary `json:"upstreams,omitempty"`
	Unpooled  int               `json:"unpooled,omitempty"`
	Run       *Run              `json:"-"`
}

// GroupSummary counts one group's calls.
type GroupSummary struct {
	Name string `json:"name"`
	Summary
}

// UpstreamSummary counts the attempts at one upstream of a pool.
type UpstreamSummary struct {
	Name     string `json:"name"`
	Sent     int    `json:"sent"`
	Accepted int    `json:"accepted"`
	Refused  int    `json:"refused"`
	// Lost attempts found it unreachable or silent.
	Lost         int     `json:"lost"`
	CapacityUsed float64 `json:"capacity_used"`
}

// Compare runs a workload without the filter and with it.
func Compare(ctx context.Context, w *Workload, o Options) (*Report, error) {
	s, err := prepare(*w, o.Plugin)
	if err != nil {
		return nil, err
	}
	var with, without *Run
	runs, ctx := errgroup.WithContext(ctx)
	runs.Go(func() (err error) {
		with, err = s.withFilter(ctx, o)
		return err
	})
	runs.Go(func() (err error) {
		without, err = play(ctx, s.workload, o.Seed, &bare{})
		return err
	})
	if err := runs.Wait(); err != nil {
		return nil, err
	}
	until := max(with.lastDemand(), without.lastDemand())
	report := &Report{Title: w.Title, Seed: o.Seed, Without: without.side(until), With: with.side(until)}
	for trip := range with.trips {
		if len(s.workload.Upstreams) > 0 && trip.Upstream == "" && !trip.call.spec.group.Bypass {
			report.With.Unpooled++
		}
	}
	return report, nil
}

func (r *Run) trips(yield func(*Trip) bool) {
	for _, c := range r.Calls {
		for _, try := range c.Tries {
			for _, trip := range try.Trips {
				if !yield(trip) {
					return
				}
			}
		}
	}
}

func (r *Run) upstreamSummary(index int, until time.Duration) UpstreamSummary {
	u := &r.workload.Upstreams[index]
	s := UpstreamSummary{Name: u.Name, CapacityUsed: math.Round(r.capacityUsed(index, &u.Provider, until)*1e4) / 1e4}
	for trip := range r.trips {
		if trip.to != index {
			continue
		}
		s.Sent++
		switch {
		case trip.Accepted:
			s.Accepted++
		case trip.Lost:
			s.Lost++
		case trip.Refusal != "":
			s.Refused++
		}
	}
	return s
}

func (r *Run) side(until time.Duration) Side {
	s := Side{Summary: r.Summary(), Ideal: r.Ideal(), CapacityUsed: math.Round(r.CapacityUsed(until)*1e4) / 1e4, Run: r}
	calls, firstWaveEnd := r.callsByGroup(), r.firstWaveEnd()
	for _, g := range r.workload.Callers {
		s.Groups = append(s.Groups, GroupSummary{g.Name, summarize(calls[g.Name], firstWaveEnd)})
	}
	for i := range r.workload.Upstreams {
		s.Upstreams = append(s.Upstreams, r.upstreamSummary(i, until))
	}
	return s
}

// Table returns the figures as text, with a part for each upstream of a pool, and for each group if there are several.
func (r *Report) Table() string {
	var out strings.Builder
	if r.Title != "" {
		out.WriteString(r.Title + "\n\n")
	}
	writeRow(&out, "", "without filter", "with filter")
	writeSummaries(&out, &r.Without.Summary, &r.With.Summary)
	if len(r.With.Upstreams) == 0 {
		writeRow(&out, "Ideal time for those accepted", r.Without.Ideal.String(), r.With.Ideal.String())
		writeUse(&out, r.Without.CapacityUsed, r.With.CapacityUsed)
	}
	if r.With.Unpooled > 0 {
		writeRow(&out, "Attempts that no pool took", "-", strconv.Itoa(r.With.Unpooled))
	}
	for i := range r.With.Upstreams {
		writeUpstream(&out, &r.Without.Upstreams[i], &r.With.Upstreams[i])
	}
	if len(r.With.Groups) > 1 {
		for i, g := range r.With.Groups {
			fmt.Fprintf(&out, "\n[%s]\n", g.Name)
			writeSummaries(&out, &r.Without.Groups[i].Summary, &g.Summary)
		}
	}
	return out.String()
}

func writeUpstream(out *strings.Builder, without, with *UpstreamSummary) {
	fmt.Fprintf(out, "\n[upstream %s]\n", with.Name)
	writeRow(out, "Attempts", strconv.Itoa(without.Sent), strconv.Itoa(with.Sent))
	writeRow(out, "  accepted", strconv.Itoa(without.Accepted), strconv.Itoa(with.Accepted))
	writeRow(out, "  refused", strconv.Itoa(without.Refused), strconv.Itoa(with.Refused))
	writeRow(out, "  lost", strconv.Itoa(without.Lost), strconv.Itoa(with.Lost))
	writeUse(out, without.CapacityUsed, with.CapacityUsed)
}

func writeUse(out *strings.Builder, without, with float64) {
	if without+with > 0 {
		writeRow(out, "Capacity used", percent(without), percent(with))
	}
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
