package monitor

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Query is one request for the status. Its memory does not grow with the number of buckets.
type Query struct {
	monitor *Monitor
	// tenant is in lower case. Unless oneTenant, all are wanted.
	tenant     string
	tenantHash uint64
	oneTenant  bool

	survey *limit.Survey
	// row is the next of the monitor's own tables.
	row uint64

	buckets  highest[*status.Bucket]
	accounts highest[*status.Account]
	refusals highest[*status.Refusal]
}

// Query starts one. regoLimits says that the policy can add limits to the configuration's.
func (m *Monitor) Query(tenant string, oneTenant, regoLimits bool) *Query {
	tenant = strings.ToLower(tenant)
	q := &Query{monitor: m, tenant: limit.ShortName(tenant), tenantHash: m.tenantHash(tenant), oneTenant: oneTenant}
	q.buckets.most, q.accounts.most, q.refusals.most = status.MaxBuckets, status.MaxAccounts, status.MaxRefusals
	q.survey = m.admitter.Ledger().Survey(regoLimits)
	q.survey.Wants = q.wants
	return q
}

func (q *Query) wants(tenant string) bool { return !q.oneTenant || tenant == q.tenant }

// Done reports whether all has been read.
func (q *Query) Done() bool { return q.row == rows }

// Step reads about a hundred rows and entries.
func (q *Query) Step(wall time.Time, now time.Duration) {
	const entriesInStep = 100
	for read := 0; read < entriesInStep && !q.Done(); read++ {
		if !q.survey.Done() {
			read += q.survey.Next(wall, now, func(id state.ID, b *status.Bucket) { q.takeBucket(id, b, now) })
			continue
		}
		q.monitor.refusals.Scan(q.row, now, func(_ state.ID, stored []byte) {
			q.takeRefusal(stored, now)
			read++
		})
		q.monitor.accounts.Scan(q.row, now, func(id state.ID, stored []byte) {
			q.takeAccount(id, stored, now)
			read += 5 // each leads to other tables
		})
		q.row++
	}
}

// Report follows Done.
func (q *Query) Report(now time.Duration) *status.Report {
	return &status.Report{
		Waiting: q.monitor.admitter.AllWaiting(now), BucketCount: q.buckets.seen, AccountCount: q.accounts.seen,
		Buckets: q.buckets.items, Accounts: q.accounts.items, Refusals: q.refusals.items,
	}
}

func (q *Query) takeBucket(id state.ID, b *status.Bucket, now time.Duration) {
	q.buckets.offer(b.Fullness(), func() *status.Bucket {
		kept := q.survey.Keep()
		kept.Waiting = q.monitor.admitter.Waiting(id, now)
		return kept
	})
}

func (q *Query) takeRefusal(stored []byte, now time.Duration) {
	var note refusalNote
	names := state.Decode(&note, stored)
	if tenant, _, _ := bytes.Cut(names, []byte("\n")); q.oneTenant && string(tenant) != q.tenant {
		return
	}
	q.refusals.offer(float64(note.at), func() *status.Refusal {
		r := note.describe(now)
		readNames(names, &r.Tenant, &r.Source, &r.Class, &r.Reason, &r.Account)
		return r
	})
}

func (n *refusalNote) describe(now time.Duration) *status.Refusal {
	return &status.Refusal{WaitMs: n.wait.Milliseconds(), AgeMs: max(now-n.at, 0).Milliseconds()}
}

func (q *Query) takeAccount(id state.ID, stored []byte, now time.Duration) {
	var note accountNote
	names := state.Decode(&note, stored)
	if q.oneTenant && note.tenant != q.tenantHash && note.tenant != severalTenants {
		return
	}
	a := note.describe(now)
	if a.Belief == status.Working {
		q.monitor.admitter.DescribeAccount(id, a, now)
	}
	if a.Belief != status.QuotaSpent && q.monitor.router != nil {
		q.monitor.router.Describe(note.upstream, a, now)
	}
	q.accounts.offer(a.Trouble(), func() *status.Account {
		readNames(names, &a.Name, &a.Provider, &a.Host, &a.Model, &a.Tier)
		return a
	})
}

func (n *accountNote) describe(now time.Duration) *status.Account {
	a := &status.Account{Belief: status.Working}
	for meter, h := range n.headroom {
		if h[0] > 0 {
			a.Headroom, a.AgeMs = append(a.Headroom, status.Headroom{Meter: wire.Meter(meter).String(), Limit: h[0], Remaining: h[1]}), max(now-n.headroomAt, 0).Milliseconds()
		}
	}
	text := func(padded []byte) string { return string(bytes.TrimRight(padded, "\x00")) }
	for i := range n.refusals {
		if stored := &n.refusals[i]; stored.at != 0 && now-stored.at < noteLife {
			r := stored.describe(now)
			r.Source, r.Class, r.Reason = advice.SourceUpstream, text(stored.class[:]), text(stored.reason[:])
			a.Refusals = append(a.Refusals, r)
		}
	}
	if len(a.Refusals) > 0 && a.Refusals[0].Class == string(policy.ClassQuota) && n.refusals[0].at > n.servedAt {
		a.Belief, a.Evidence = status.QuotaSpent, "it refused a call for "+a.Refusals[0].Reason+", and has served none since"
	}
	return a
}

// highest keeps the items with the highest scores, in falling order.
type highest[T any] struct {
	most   int
	seen   int64
	items  []T
	scores []float64
}

// offer makes the item only if it is to be kept.
func (h *highest[T]) offer(score float64, item func() T) {
	h.seen++
	at := len(h.scores)
	for at > 0 && h.scores[at-1] < score {
		at--
	}
	if at == h.most {
		return
	}
	staying := min(len(h.items), h.most-1)
	h.items, h.scores = slices.Insert(h.items[:staying], at, item()), slices.Insert(h.scores[:staying], at, score)
}
