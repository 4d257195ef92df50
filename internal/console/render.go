package console

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/policy"
)

// Render writes the replicas' reports as one set of tables, each of up to mostRows rows. 0 is no bound.
func Render(out io.Writer, replicas []*Replica, mostRows int) {
	limits := table{headings: []string{"REPLICA", "LIMIT", "TENANT", "METER", "LEVEL", "USED", "RATE", "RESERVED", "DEBT", "ROOM IN", "WAITING", "NOTE"}}
	refusals := table{headings: []string{"REPLICA", "REFUSED", "TENANT", "SOURCE", "CLASS", "REASON", "WAIT", "ACCOUNT"}}
	accounts := table{headings: []string{"REPLICA", "ACCOUNT", "PROVIDER", "MODEL", "LEVEL", "LEFT", "WAITING", "BELIEF", "REFUSALS"}}
	for _, r := range replicas {
		_, _ = fmt.Fprintln(out, printable(headline(r)))
		name := ""
		if len(replicas) > 1 {
			name = r.Address
		}
		for _, b := range r.Buckets {
			addBucket(&limits, name, b)
		}
		for _, refusal := range r.Refusals {
			addRefusal(&refusals, name, refusal)
		}
		for _, a := range r.Accounts {
			addAccount(&accounts, name, a)
		}
	}
	if len(limits.rows) == 0 {
		_, _ = fmt.Fprintln(out, "\nNo bucket to show. One is listed while it is in use, from its first call after the status was turned on.")
	}
	for _, t := range []*table{&limits, &refusals, &accounts} {
		if leftOut := t.write(out, mostRows); leftOut > 0 {
			_, _ = fmt.Fprintf(out, "and %d more\n", leftOut)
		}
	}
}

func headline(r *Replica) string {
	line := r.Address
	if r.Replica != "" {
		line += " (" + r.Replica + ")"
	}
	line += fmt.Sprintf(": plugin %s, policy %s, %s in use", r.Plugin, r.Policy, plural(r.BucketCount, "bucket"))
	if shown := len(r.Buckets); int64(shown) < r.BucketCount {
		line += fmt.Sprintf(" (the fullest %d are shown)", shown)
	}
	return line + ", " + plural(r.Waiting, "call") + " waiting"
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.FormatInt(n, 10) + " " + noun + "s"
}

func addBucket(t *table, replica string, b *status.Bucket) {
	owner := cmp.Or(b.Tenant, "(none)")
	if b.Shared {
		owner = "(all)"
	}
	for i := range b.Meters {
		l := &b.Meters[i]
		amount, rate := count, ""
		if strings.HasPrefix(l.Meter, "budget/") {
			amount = money
		} else if l.WindowMs > 0 {
			rate = count(l.Limit) + "/" + window(l.WindowMs)
		}
		t.add(l.Fullness(), replica, b.Limit, strings.TrimSpace(owner+" "+b.Per), l.Meter, bar(l.Fullness()), amount(l.Used)+" of "+amount(l.Size), rate,
			unlessZero(l.Reserved, amount), unlessZero(l.Debt, amount), unlessZero(l.WaitMs, duration), unlessZero(b.Waiting, count), notes(b, l))
	}
}

func notes(b *status.Bucket, l *status.Level) string {
	var notes []string
	if b.Shadow {
		notes = append(notes, "in shadow")
	}
	if b.Share > 0 {
		notes = append(notes, fmt.Sprintf("a share of %.0f%%", 100*b.Share))
	}
	if b.OverrideUntil != 0 {
		notes = append(notes, "override until "+time.Unix(b.OverrideUntil, 0).UTC().Format("2006-01-02 15:04 UTC"))
	}
	if l.Fleet {
		notes = append(notes, "whole fleet, "+ago(l.AgeMs))
	}
	return strings.Join(notes, "; ")
}

func addRefusal(t *table, replica string, r *status.Refusal) {
	account := r.Account
	if isOwnLimit := r.Source == "local" && strings.Contains(r.Reason, ":"); isOwnLimit {
		account = ""
	}
	t.add(-float64(r.AgeMs), replica, ago(r.AgeMs), cmp.Or(r.Tenant, "(none)"), r.Source, r.Class, r.Reason, unlessZero(r.WaitMs, duration), account)
}

func addAccount(t *table, replica string, a *status.Account) {
	var level, left string
	if len(a.Headroom) > 0 {
		part := func(h status.Headroom) float64 { return float64(h.Remaining) / float64(h.Limit) }
		h := slices.MinFunc(a.Headroom, func(a, b status.Headroom) int { return cmp.Compare(part(a), part(b)) })
		level, left = bar(1-part(h)), fmt.Sprintf("%s of %s %s, %s", count(h.Remaining), count(h.Limit), h.Meter, ago(a.AgeMs))
	}
	belief := strings.ReplaceAll(a.Belief, "_", " ")
	if a.Belief == status.Paced {
		belief += fmt.Sprintf(" at %s %s/min (%s)", count(int64(math.Round(a.Rate*60))), a.RateUnit, a.RateFrom)
	}
	if a.Evidence != "" {
		belief += ": " + a.Evidence
	}
	var refusals []string
	for _, r := range a.Refusals {
		refusals = append(refusals, r.Reason+" "+ago(r.AgeMs))
	}
	t.add(a.Trouble(), replica, cmp.Or(a.Name, a.Host), a.Provider, strings.TrimSpace(a.Model+" "+a.Tier), level, left,
		unlessZero(a.Waiting, count), belief, strings.Join(refusals, ", "))
}

// bar is full only once there is no room.
func bar(fullness float64) string {
	const width = 10
	fullness = max(fullness, 0)
	filled := int(min(fullness, 1) * width)
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("░", width-filled), math.Floor(100*fullness+1e-9))
}

func unlessZero(n int64, format func(int64) string) string {
	if n == 0 {
		return ""
	}
	return format(n)
}

// count writes a figure as a configuration would.
func count(n int64) string {
	for _, unit := range []struct {
		from, size float64
		suffix     string
	}{{1e9, 1e9, "B"}, {1e6, 1e6, "M"}, {1e4, 1e3, "k"}} {
		if float64(n) >= unit.from {
			return strconv.FormatFloat(math.Round(float64(n)/unit.size*10)/10, 'f', -1, 64) + unit.suffix
		}
	}
	return strconv.FormatInt(n, 10)
}

func money(micros int64) string {
	if micros > 0 && micros < policy.Micros/100 {
		return strconv.FormatFloat(float64(micros)/policy.Micros, 'f', -1, 64)
	}
	return strconv.FormatFloat(float64(micros)/policy.Micros, 'f', 2, 64)
}

func window(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	names := map[time.Duration]string{time.Second: "s", time.Minute: "min", time.Hour: "h", document.Day: "day", document.Month: "month"}
	return cmp.Or(names[d], document.Duration(d).String())
}

func duration(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	switch {
	case d < time.Second:
		return d.String()
	case d < time.Hour:
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}

func ago(ms int64) string {
	if ms < 1000 {
		return "just now"
	}
	return duration(ms) + " ago"
}
