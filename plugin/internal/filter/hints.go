package filter

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	// safeWait is the longest wait to give a client that reads no hint we know of.
	safeWait = time.Minute - time.Millisecond
	// maxBacklog bounds how far past the earliest useful time an appointment can be.
	maxBacklog = 5 * time.Minute
)

// advice is what a refused caller is told.
type advice struct {
	retry bool
	// asSent leaves the provider's own retry headers as they came.
	asSent bool
	// whole is the full wait where it is known, or 0.
	whole time.Duration
	// tell is the wait for this try: less than whole if the client would not obey that.
	tell time.Duration
	// retryAfter, if not 0, is the least that the retry-after header may say.
	retryAfter time.Duration
}

// adviseByProvider works out the advice on an error of the provider's. It must
// leave the caller no worse off than the provider's own headers would.
func (c *call) adviseByProvider(now time.Duration) {
	v, client := &c.verdict, c.facts.Client()
	longest := c.longestWait()
	if !client.Known() || client.MaxWait == 0 || client.Retries == 0 {
		longest = bucket.Forever // the application may read the wait itself
	}
	waits := wire.ParseWaits(c.responseHeaders, c.host.Now())
	var guidance pace.Guidance
	if c.paced && v.Retry && !v.WaitIsOverride && !c.retriedByProxy {
		inHeader := waits.RetryAfter > 0 || waits.RetryAfterMs > 0
		guidance = c.permit.Guide(pace.Wait{Length: v.Wait, Heeded: inHeader && v.Wait <= longest, AboveCap: v.Wait > longest}, now)
	}
	forbidden := strings.EqualFold(c.responseHeaders.Get("x-should-retry"), "false")
	if v.Retry && forbidden || guidance.AsSent {
		c.advice = advice{asSent: true, retry: !forbidden, whole: roundUp(v.Wait, time.Millisecond)}
		return
	}
	c.advise(&guidance.Booking, longest, now)
	if !client.Known() && !v.WaitIsOverride {
		c.advice.retryAfter = waits.RetryAfter
	}
}

// longestWait is the most that the client is asked to wait in one go.
func (c *call) longestWait() time.Duration { return cmp.Or(c.facts.Client().MaxWait, safeWait) }

// advise turns the verdict into advice. It spreads the wait so that callers do not return together,
// and splits one that is above longest across retries.
func (c *call) advise(b *gate.Booking, longest, now time.Duration) {
	v, client := &c.verdict, c.facts.Client()
	c.advice = advice{retry: v.Retry && !c.retriedByProxy, whole: roundUp(v.Wait, time.Millisecond)}
	switch {
	case !c.advice.retry:
		return
	case v.WaitIsOverride:
		c.advice.tell = max(c.advice.whole, time.Millisecond)
		return
	}
	// Early retries are answered here, and the last one can be held for the rest.
	reach := longest
	if longest < 24*time.Hour {
		reach = longest*time.Duration(max(1, client.Retries-client.Attempt)) + b.Outlook.MaxHold
	}
	wait := v.Wait
	if wait == 0 {
		wait = min(v.Backoff/2+rand.N(v.Backoff/2+1), longest)
	}
	if wait > reach {
		c.advice.retry = false
		return
	}
	if c.plugin.pacer != nil && b.Outlook.QueueID != (state.ID{}) {
		b.Outlook.Wait, b.Retry, b.Horizon = wait, client.Attempt > 0, min(reach, wait+maxBacklog)
		wait = c.plugin.queue.Book(b, now)
	}
	wait = roundUp(max(wait, 1), time.Millisecond)
	c.advice.tell = min(wait, longest)
	if v.Wait > 0 {
		c.advice.whole = wait
	}
}

func roundUp(d, unit time.Duration) time.Duration { return (d + unit - 1) / unit * unit }

// editor changes a response's headers.
type editor interface {
	set(name, value string)
	remove(name string)
}

// inPlace edits the headers that the host holds.
type inPlace call

func (e *inPlace) set(name, value string) { e.host.SetHeader(abi.Response, name, value) }

func (e *inPlace) remove(name string) {
	if _, found := e.responseHeaders.Lookup(name); found {
		e.host.RemoveHeader(abi.Response, name)
	}
}

// draft is the headers of a local reply.
type draft wire.Headers

func (d *draft) set(name, value string) {
	d.remove(name)
	*d = append(*d, [2]string{name, value})
}

func (d *draft) remove(name string) {
	*d = slices.DeleteFunc(*d, func(h [2]string) bool { return h[0] == name })
}

// spellLimits writes the normalised limit headers: the tightest of the provider's and ours.
func (c *call) spellLimits(e editor) {
	limits := c.answer.Limits
	for i := range c.reservations {
		if claim := &c.reservations[i]; !claim.Limit.Shadow {
			claim.Tighten(&limits)
		}
	}
	var current wire.Headers
	if c.outcome != outcomeRefusedLocally {
		current = c.responseHeaders
	}
	limits.Spell(current, e.set, e.remove)
}

// expectRefunds makes an error's limit headers show what it is about to get back.
func (c *call) expectRefunds(status int) {
	for i := range c.reservations {
		c.reservations[i].ExpectRefund(status == statusTooManyRequests || status >= 500)
	}
}

// annotate writes the verdict and the advice.
func (c *call) annotate(e editor, source string) {
	v, a := &c.verdict, &c.advice
	if v.Class != policy.ClassNone {
		if v.Class != classDenied {
			e.set("x-llmlimit-class", string(v.Class))
		}
		e.set("x-llmlimit-source", source)
		e.set("x-llmlimit-reason", v.Reason)
	}
	if a.whole > 0 {
		e.set("x-llmlimit-wait-ms", milliseconds(a.whole))
	}
	switch {
	case a.asSent:
		if a.retry && c.plugin.config.Hints && !c.facts.Client().Known() {
			e.set("x-should-retry", "true")
		}
	case !c.plugin.config.Hints:
		if source == sourceLocal && a.whole > 0 {
			e.set("retry-after", seconds(a.whole))
		}
	case a.retry:
		// Some clients retry only if retry-after is there, and others read only milliseconds.
		e.set("x-should-retry", "true")
		e.set("retry-after-ms", milliseconds(a.tell))
		e.set("retry-after", seconds(max(a.tell, a.retryAfter)))
		e.remove("x-ms-retry-after-ms")
		if c.facts.Client().Envelope == wire.EnvelopeAWS || c.demand.Endpoint.Envelope() == wire.EnvelopeAWS {
			e.set("x-amz-retry-after", milliseconds(a.tell))
		}
	default:
		e.set("x-should-retry", "false")
		if a.whole > 0 && !c.facts.Client().Known() {
			return // it may need the wait, to know when to come back
		}
		// A wait header alone makes some clients retry.
		for _, name := range [...]string{"retry-after", "retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after"} {
			e.remove(name)
		}
	}
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func seconds(d time.Duration) string {
	return strconv.FormatInt(int64(roundUp(d, time.Second)/time.Second), 10)
}
