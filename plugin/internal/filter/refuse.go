package filter

import (
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	statusTooManyRequests = 429
	// statusDenied is one that no SDK retries.
	statusDenied = 403

	reasonDenied    = "denied"
	reasonQueueFull = "queue_full"
)

const classDenied policy.Class = "denied"

// refuse answers a call that a gate has stopped.
func (c *call) refuse(d *gate.Decision, now time.Duration) {
	reason, message := d.Gate.Explain()
	if d.QueueFull {
		reason, message = reasonQueueFull, message+" Too many calls are waiting already."
	}
	local := policy.Local{Class: d.Outlook.Class, Reason: reason}
	booking := gate.Booking{Outlook: d.Outlook}
	c.stoppedByLimit = d.Gate != &c.permit
	if !c.stoppedByLimit {
		booking = c.permit.Rebook(d.Outlook, now)
	}
	if !booking.Outlook.Guess {
		local.Wait = max(booking.Outlook.Wait, 0)
	}
	c.answer = policy.Response{Status: statusTooManyRequests, Limits: wire.NoLimits(), Local: &local}
	c.verdict = c.facts.Judge(&c.answer)
	c.verdict.Reason = reason
	if c.verdict.Class == policy.ClassNone {
		c.verdict.Class = local.Class
	}
	c.advise(&booking, c.longestWait(), now)
	if c.advice.retry {
		if word := c.facts.Client().StopWord; word != "" && strings.Contains(strings.ToLower(message), word) {
			message = "Reached the limit that x-llmlimit-reason names."
		}
		message += " Please try again in " + c.advice.tell.String() + "."
	} else if c.advice.whole > 0 {
		// An SDK's error shows only the message. Clients that read one would retry on "try again in".
		message += " The wait is " + roundUp(c.advice.whole, time.Second).String() + "."
	}
	status := statusTooManyRequests
	if c.verdict.Status != 0 {
		status = c.verdict.Status
	}
	c.replyLocally(status, message, now)
}

// deny answers a call that the policy forbids.
func (c *call) deny(now time.Duration) {
	c.answer = policy.Response{Status: statusDenied, Limits: wire.NoLimits()}
	c.verdict = policy.Verdict{Class: classDenied, Reason: reasonDenied}
	c.replyLocally(statusDenied, c.admission.Deny, now)
}

func (c *call) replyLocally(status int, message string, now time.Duration) {
	if c.reading() {
		c.skimmer.Finish()
	}
	c.request, c.response, c.outcome = requestRefused, responseDone, outcomeRefusedLocally
	headers, body := c.encodeRefusal(status, message)
	draft := draft(headers)
	c.spellLimits(&draft)
	c.annotate(&draft, sourceLocal)
	c.settle(now, chargeNothing)
	c.countRefusal(c.verdict.Class, sourceLocal, c.verdict.Reason)
	c.host.Reply(status, "llmlimit_refused", wire.Headers(draft), body)
}

// encodeRefusal words an error in the envelope that the caller parses.
func (c *call) encodeRefusal(status int, message string) (wire.Headers, []byte) {
	return wire.Refusal{Status: status, Class: string(c.verdict.Class), Message: message}.Encode(c.envelope())
}

func (c *call) envelope() wire.Envelope {
	switch envelope := c.facts.Client().Envelope; {
	case c.plugin.config.RewriteErrors:
		return wire.EnvelopeOpenAI
	case envelope != "":
		return envelope
	}
	return c.demand.Endpoint.Envelope()
}
