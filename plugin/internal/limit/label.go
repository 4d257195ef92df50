package limit

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// A record's ID is a hash, and its buckets hold only use. Its label says under which figures that use
// was counted, so that figures.go can carry it over to others. With a Namer it also says whose the record is.
// It lies in cells of its own, so it costs no write, and an earlier release that shares the table ignores it.

// Namer says which of a call's names may be stored.
type Namer interface {
	// IsModel reports whether a provider has accepted the call's model. Otherwise it could be any text.
	IsModel(call *policy.Call) bool
}

// UnknownModel stands for a model that may not be stored.
const UnknownModel = "?"

const (
	firstLabelKey = 1 << 62
	// maxNameSize bounds each of a label's names. It has room for a SPIFFE id.
	maxNameSize = 160
)

// ShortName returns as much of a name as is stored.
func ShortName(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxNameSize)], "")
}

type labelPart [unsafe.Sizeof(bucket.Bucket{})]byte

type labelHeader struct {
	// fingerprint stands for the figures, and checksum for the configuration that gave them.
	fingerprint, checksum uint32
	naming                naming
	meterCount            uint8
	// isShared means that all callers use the record.
	isShared bool
}

const labelHeaderSize = 11 // without its padding

type naming uint8

const (
	unnamed naming = iota
	// partlyNamed: it has UnknownModel.
	partlyNamed
	named
)

// label is a decoded one. Its names are valid until it is next used.
type label struct {
	labelHeader
	// meters have no Name, and their Burst is the bucket's real size.
	meters []policy.Meter
	// per has the selectors but the tenant, as in "model=gpt-5".
	limit, tenant, key, per string
	// until is as in policy.Figures.
	until int64

	bytes []byte
}

func (r *record) labelHeader() (h labelHeader) {
	first := note[labelPart](r, firstLabelKey)
	state.Decode(&h, first[:labelHeaderSize])
	return h
}

// decode reports whether the record has a label.
func (l *label) decode(r *record) bool {
	l.bytes, l.meters = l.bytes[:0], l.meters[:0]
	for i := range r.cells {
		if r.cells[i].key >= firstLabelKey {
			l.bytes = append(l.bytes, state.Bytes(&r.cells[i].bucket)...)
		}
	}
	if r.find(firstLabelKey) == nil {
		return false
	}
	l.labelHeader = r.labelHeader()
	rest := l.bytes[labelHeaderSize:]
	number := func() int64 {
		n, size := binary.Uvarint(rest)
		rest = rest[max(size, 0):]
		return int64(n)
	}
	for range l.meterCount {
		m := policy.Meter{Unit: policy.Unit(number()) % policy.NumUnits, Window: time.Duration(number()) * time.Second, Amount: number()}
		m.Burst = orElse(number(), m.Amount)
		l.meters = append(l.meters, m)
	}
	for _, name := range [...]*string{&l.limit, &l.tenant, &l.key, &l.per} {
		size := min(int(number()), len(rest))
		*name, rest = unsafe.String(unsafe.SliceData(rest), size), rest[size:]
	}
	l.until = number()
	return true
}

// size returns a meter's bucket's.
func (r *Reservation) size(m *policy.Meter) int64 {
	return rateOf(m, r.Limit.Count, r.tariff.accounting).Burst
}

func (r *Reservation) fingerprint() uint32 {
	sum := uint32(r.figures.Until) * 2
	for i := range r.meters {
		m := &r.meters[i]
		sum = (sum+uint32(keyOf(m)))*0x9e3779b1 + uint32(m.Amount)*0x85ebca77 + uint32(m.Burst)
	}
	return sum | 1
}

func (r *Reservation) naming() naming {
	switch namer := r.ledger.Namer; {
	case namer == nil:
		return unnamed
	case slices.Contains(r.Limit.Per, policy.Selector{Kind: policy.SelectModel}) && !r.served && !namer.IsModel(r.call):
		return partlyNamed
	}
	return named
}

func (r *Reservation) labelIsStale(of *record) bool {
	h := of.labelHeader()
	return h.fingerprint != r.fingerprint() || h.naming < named && h.naming < r.naming()
}

// NoteServed comes before Settle, for a call whose model the provider has accepted.
func (r *Reservation) NoteServed() { r.served = true }

// canNameModel reports a label that lacks only what this call has just shown.
func (r *Reservation) canNameModel() bool {
	if !r.served || r.ledger.Namer == nil {
		return false
	}
	h := r.record.labelHeader()
	return h.naming == partlyNamed && h.fingerprint == r.fingerprint()
}

// needsRecordForName reports a limit whose counts are in leases, which only a record can lead to.
func (r *Reservation) needsRecordForName() bool {
	return len(r.leases.counters) > 0 && r.ledger.Namer != nil
}

// keepUntil returns how long the record is needed.
func (r *Reservation) keepUntil(now time.Duration) time.Duration {
	until := r.local.fullAt(now)
	if r.needsRecordForName() {
		for i := range r.meters {
			until = max(until, now+r.meters[i].Window)
		}
	}
	return until
}

// writeLabel labels the reservation's own record, or that of its tenant's share.
func (r *Reservation) writeLabel(to *record) {
	_, owned := r.Limit.Owner(r.call)
	h := labelHeader{r.fingerprint(), r.ledger.checksum, r.naming(), uint8(len(r.meters)), !owned && to == &r.record}
	text := r.ledger.label.bytes[:0]
	text = append(text, state.Bytes(&h)[:labelHeaderSize]...)
	for i := range r.meters {
		m := &r.meters[i]
		size := r.size(m)
		if size == m.Amount {
			size = 0
		}
		for _, number := range [...]int64{int64(m.Unit), int64(m.Window / time.Second), m.Amount, size} {
			text = binary.AppendUvarint(text, uint64(number))
		}
	}
	var names [4]string
	if h.naming != unnamed {
		names = r.names(&h)
	}
	for _, name := range names {
		name = ShortName(name)
		text = append(binary.AppendUvarint(text, uint64(len(name))), name...)
	}
	text = binary.AppendUvarint(text, uint64(r.figures.Until))
	r.ledger.label.bytes = text
	text = bytes.TrimRight(text, "\x00") // what is missing reads as 0
	to.dropNotes(firstLabelKey, firstLabelKey+maxCells)
	for key := int64(firstLabelKey); len(text) > 0; key++ {
		text = text[copy(openNote[labelPart](to, key)[:], text):]
	}
}

// names returns those of a label, in their order.
func (r *Reservation) names(h *labelHeader) [4]string {
	var tenant, key, per string
	if !h.isShared {
		tenant = r.call.FoldedTenant()
	}
	for _, selector := range r.Limit.Per {
		value := r.Selected(selector)
		switch {
		case selector.Kind == policy.SelectTenant:
			continue
		case selector.Kind == policy.SelectKey:
			key = value
		case selector.Kind == policy.SelectModel && h.naming != named:
			value = UnknownModel
		}
		per += " " + selector.String() + "=" + value
	}
	return [...]string{r.Limit.Name, tenant, key, strings.TrimPrefix(per, " ")}
}
