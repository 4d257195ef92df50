// Package monitor answers "why is this team stopped?". A [Monitor] notes how calls end, and
// a [Query] gathers those notes and the limits' buckets into a report, a little at a time.
//
// It never touches a stream or the host, and must not import filter or abi.
package monitor

import (
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/pool"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	rows, capacity = 1024, 8192
	// noteLife is how long a refusal, or an account with no calls, is shown.
	noteLife = 15 * time.Minute
	// noteInterval is how often a worker renews one note.
	noteInterval = 250 * time.Millisecond
)

// Monitor is one worker's access to the notes of all.
type Monitor struct {
	space    *state.Space
	admitter *admission.Admitter
	router   *pool.Router // nil without pools

	refusals, accounts *state.Table
	// recent has the notes that this worker has lately written, in the place that each ID chooses.
	recent [256]struct {
		id    uint64
		until time.Duration
	}
}

// New returns a monitor, and has the admitter's records say whose they are. router may be nil.
func New(space *state.Space, admitter *admission.Admitter, router *pool.Router, namer limit.Namer) *Monitor {
	m := &Monitor{space: space, admitter: admitter, router: router}
	m.refusals, m.accounts = space.Table("refusals", rows, capacity), space.Table("account-notes", rows, capacity)
	m.refusals.Expendable, m.accounts.Expendable = true, true
	admitter.Ledger().Namer = namer
	return m
}

func (m *Monitor) isDue(id uint64, now time.Duration) bool {
	slot := &m.recent[id%uint64(len(m.recent))]
	if slot.id == id && now < slot.until {
		return false
	}
	slot.id, slot.until = id, now+noteInterval
	return true
}

// Refusal is a refused call, by the filter or by the provider.
type Refusal struct {
	Source string
	Class  policy.Class
	Reason string
	Wait   time.Duration
}

// refusalNote is stored before its names: the tenant, source, class, reason and account.
type refusalNote struct{ at, wait time.Duration }

// NoteRefusal keeps the latest of each tenant's refusals for one reason at one account.
func (m *Monitor) NoteRefusal(call *policy.Call, r *Refusal, now time.Duration) {
	tenant, account := call.FoldedTenant(), call.AccountName()
	id := m.space.Hash(state.ID{}).Text(tenant).Text(r.Source).Text(r.Reason).Text(account).ID()
	if !m.isDue(id[1], now) {
		return
	}
	note := withNames(state.Bytes(&refusalNote{now, r.Wait}), tenant, r.Source, string(r.Class), r.Reason, account)
	m.refusals.Update(id, now, func([]byte) ([]byte, time.Duration) { return note, now + noteLife })
}

// Answer is how an account has answered a call.
type Answer struct {
	// Account is the pacer's name for it, and Upstream the pool's, if any.
	Account, Upstream state.ID
	Tier              string
	Served            bool
	// Limits came at AnsweredAt, and may be nil. So may Refusal.
	Limits     *wire.Limits
	AnsweredAt time.Duration
	Refusal    *Refusal
}

// accountNote is stored before its names: the account, provider, host, model and tier.
type accountNote struct {
	upstream state.ID
	// tenant is the hash of the one that uses it, or severalTenants.
	tenant   uint64
	servedAt time.Duration
	// headroom is a limit and what remained of it at headroomAt, for each meter.
	headroom   [wire.NumMeters][2]int64
	headroomAt time.Duration
	// refusals has the latest for each of the latest reasons, newest first.
	refusals [3]accountRefusal
}

type accountRefusal struct {
	refusalNote
	class  [16]byte
	reason [48]byte
}

const severalTenants = 1

func (m *Monitor) tenantHash(tenant string) uint64 {
	return m.space.Hash(state.ID{}).Text(tenant).ID()[0]
}

// NoteAnswer keeps what an account has last said.
func (m *Monitor) NoteAnswer(call *policy.Call, a *Answer, now time.Duration) {
	tenant := m.tenantHash(call.FoldedTenant())
	news := a.Account[1]
	if a.Refusal != nil {
		news ^= tenant
	}
	if !m.isDue(news, now) {
		return
	}
	host, model, tier := call.Host(), limit.UnknownModel, ""
	if call.Upstream != nil {
		host = call.Upstream.Authority
	}
	if m.admitter.Ledger().Namer.IsModel(call) {
		model = call.ShownModel(call.Model)
	}
	if a.Served { // until then it could be any text, as a model could
		tier = call.Shown(a.Tier)
	}
	m.accounts.Update(a.Account, now, func(old []byte) ([]byte, time.Duration) {
		var note accountNote
		names := state.Decode(&note, old)
		note.add(a, tenant, now)
		if len(names) > 0 && !a.Served {
			return slices.Concat(state.Bytes(&note), names), now + noteLife
		}
		return withNames(state.Bytes(&note), call.AccountName(), call.ProviderName(), host, model, tier), now + noteLife
	})
}

func (n *accountNote) add(a *Answer, tenant uint64, now time.Duration) {
	if n.tenant != 0 && n.tenant != tenant {
		tenant = severalTenants
	}
	n.upstream, n.tenant = a.Upstream, tenant
	if a.Served {
		n.servedAt = max(n.servedAt, a.AnsweredAt)
	}
	for meter := range wire.NumMeters {
		if a.Limits != nil && a.AnsweredAt >= n.headroomAt && pace.Stated(a.Limits, meter) {
			n.headroom[meter], n.headroomAt = [2]int64{a.Limits[meter].Limit, a.Limits[meter].Remaining}, a.AnsweredAt
		}
	}
	if a.Refusal == nil {
		return
	}
	latest := accountRefusal{refusalNote: refusalNote{max(now, 1), a.Refusal.Wait}}
	copy(latest.class[:], a.Refusal.Class)
	copy(latest.reason[:], a.Refusal.Reason)
	replaced := 0
	for replaced < len(n.refusals)-1 && n.refusals[replaced].reason != latest.reason {
		replaced++
	}
	copy(n.refusals[1:replaced+1], n.refusals[:])
	n.refusals[0] = latest
}

// withNames returns a record and its names. No header's value can hold the line feed that ends each.
func withNames(record []byte, names ...string) []byte {
	note := append(make([]byte, 0, len(record)+128), record...)
	for _, name := range names {
		note = append(append(note, strings.ReplaceAll(limit.ShortName(name), "\n", " ")...), '\n')
	}
	return note
}

func readNames(stored []byte, names ...*string) {
	rest := string(stored)
	for _, name := range names {
		*name, rest, _ = strings.Cut(rest, "\n")
	}
}
