package status

import (
	"strconv"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// writer appends JSON.
type writer []byte

// name starts a member, or with "" an item of a list.
func (w *writer) name(name string) {
	if last := (*w)[len(*w)-1]; last != '{' && last != '[' {
		*w = append(*w, ',')
	}
	if name != "" {
		*w = append(append(append(*w, '"'), name...), '"', ':')
	}
}

func (w *writer) open(name string, bracket byte) {
	w.name(name)
	*w = append(*w, bracket)
}

func (w *writer) close(bracket byte) { *w = append(*w, bracket) }

func (w *writer) text(name, value string) {
	w.name(name)
	*w = append(*w, eval.ToJSON(eval.String(value))...)
}

func (w *writer) count(name string, value int64) {
	w.name(name)
	*w = strconv.AppendInt(*w, value, 10)
}

func (w *writer) ratio(name string, value float64) {
	w.name(name)
	*w = strconv.AppendFloat(*w, value, 'g', 4, 64)
}

func (w *writer) flag(name string, value bool) {
	w.name(name)
	*w = strconv.AppendBool(*w, value)
}

// JSON returns the report as encoding/json would.
func (r *Report) JSON() []byte {
	const usualEntry = 512
	w := append(make(writer, 0, usualEntry*(1+len(r.Buckets)+len(r.Accounts))), '{')
	w.text("replica", r.Replica)
	w.text("instance", r.Instance)
	w.text("plugin", r.Plugin)
	w.text("version", r.Version)
	w.text("policy", r.Policy)
	w.count("waiting", r.Waiting)
	w.count("bucket_count", r.BucketCount)
	w.count("account_count", r.AccountCount)
	w.open("buckets", '[')
	for _, b := range r.Buckets {
		w.bucket(b)
	}
	w.close(']')
	w.open("accounts", '[')
	for _, a := range r.Accounts {
		w.account(a)
	}
	w.close(']')
	w.refusals(r.Refusals)
	return append(w, '}', '\n')
}

func (w *writer) bucket(b *Bucket) {
	w.open("", '{')
	w.text("limit", b.Limit)
	w.text("tenant", b.Tenant)
	w.text("per", b.Per)
	w.flag("shared", b.Shared)
	w.ratio("share", b.Share)
	w.flag("shadow", b.Shadow)
	w.count("waiting", b.Waiting)
	w.count("override_until", b.OverrideUntil)
	w.open("meters", '[')
	for i := range b.Meters {
		l := &b.Meters[i]
		w.open("", '{')
		w.text("meter", l.Meter)
		w.count("limit", l.Limit)
		w.count("window_ms", l.WindowMs)
		w.count("size", l.Size)
		w.count("used", l.Used)
		w.count("reserved", l.Reserved)
		w.count("debt", l.Debt)
		w.count("wait_ms", l.WaitMs)
		w.flag("fleet", l.Fleet)
		w.count("age_ms", l.AgeMs)
		w.close('}')
	}
	w.close(']')
	w.close('}')
}

func (w *writer) account(a *Account) {
	w.open("", '{')
	w.text("name", a.Name)
	w.text("provider", a.Provider)
	w.text("host", a.Host)
	w.text("model", a.Model)
	w.text("tier", a.Tier)
	w.text("belief", a.Belief)
	w.text("evidence", a.Evidence)
	w.ratio("rate", a.Rate)
	w.text("rate_unit", a.RateUnit)
	w.text("rate_from", a.RateFrom)
	w.count("waiting", a.Waiting)
	w.open("headroom", '[')
	for _, h := range a.Headroom {
		w.open("", '{')
		w.text("meter", h.Meter)
		w.count("limit", h.Limit)
		w.count("remaining", h.Remaining)
		w.close('}')
	}
	w.close(']')
	w.count("age_ms", a.AgeMs)
	w.refusals(a.Refusals)
	w.close('}')
}

func (w *writer) refusals(list []*Refusal) {
	w.open("refusals", '[')
	for _, r := range list {
		w.open("", '{')
		w.text("tenant", r.Tenant)
		w.text("source", r.Source)
		w.text("class", r.Class)
		w.text("reason", r.Reason)
		w.text("account", r.Account)
		w.count("wait_ms", r.WaitMs)
		w.count("age_ms", r.AgeMs)
		w.close('}')
	}
	w.close(']')
}
