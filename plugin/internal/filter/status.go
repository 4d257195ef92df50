package filter

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/monitor"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
	"github.com/llmlimit/llmlimit/policy"
)

// statusRequest is a stream whose headers are paused while its report is gathered.
type statusRequest struct {
	stream *stream
	query  *monitor.Query
}

const (
	maxStatusRequests = 4
	// One tick works on a report for this long, or for so many steps, since the worker's calls wait meanwhile.
	statusSlice, statusSteps = time.Millisecond, 40
)

func asksStatus(h wire.Headers) bool {
	rest, found := strings.CutPrefix(h.Get(":path"), status.Path)
	return found && (rest == "" || rest[0] == '?')
}

// startStatus answers a stranger as it would if the status were off.
func (p *plugin) startStatus(s *stream, call *policy.Call) {
	switch {
	case p.monitor == nil || !p.config.Status.Allows(call) && p.host.Property(status.OperatorProperty) == nil:
		p.replyToStatus(404, "llmlimit shows its status only to those who are listed under `status` in its configuration.\n")
	case call.Headers.Get(":method") != "GET":
		p.replyToStatus(405, "The status takes only GET.\n")
	case len(p.statusRequests) == maxStatusRequests:
		p.replyToStatus(503, "Too many are asking for the status. Try again in a second.\n")
	default:
		tenant, oneTenant := wire.QueryValue(call.Headers.Get(":path"), "tenant")
		p.statusRequests = append(p.statusRequests, statusRequest{s, p.monitor.Query(tenant, oneTenant, p.engine.Overrides("limits"))})
		now := p.host.Uptime()
		p.WakeAt(now, now)
	}
	s.asksStatus = true
}

func (p *plugin) replyToStatus(code int, body string) {
	contentType := "text/plain"
	if code == 200 {
		contentType = "application/json"
	}
	p.host.Reply(code, "llmlimit_status", wire.Headers{{"content-type", contentType}, {"cache-control", "no-store"}}, []byte(body))
}

func (p *plugin) forgetStatus(s *stream) {
	p.statusRequests = slices.DeleteFunc(p.statusRequests, func(r statusRequest) bool { return r.stream == s })
}

// advanceStatus works on the oldest request. It sends the report from a tick of its own.
func (p *plugin) advanceStatus(now time.Duration) {
	r := p.statusRequests[0]
	defer func() {
		if cause := recover(); cause != nil {
			p.fail(cause)
			p.finishStatus(r, 500, "llmlimit has had an internal error.\n")
		}
	}()
	if r.query.Done() {
		report := r.query.Report(now)
		report.Replica, report.Instance = string(p.host.Property("xds\x00node\x00id")), p.instance
		report.Plugin, report.Version, report.Policy = p.config.Name, telemetry.Version, p.policyHash
		p.finishStatus(r, 200, string(report.JSON()))
		return
	}
	wall := p.host.Now()
	for step := 0; step < statusSteps && !r.query.Done() && p.host.Uptime()-now < statusSlice || step == 0; step++ {
		r.query.Step(wall, now)
	}
}

func (p *plugin) finishStatus(r statusRequest, code int, body string) {
	p.forgetStatus(r.stream)
	if p.host.Enter(r.stream.id) {
		p.replyToStatus(code, body)
	}
}

// noteForStatus tells the monitor how a call has ended. upstream is the pool's name for where it went, or zero.
func (c *callState) noteForStatus(r *telemetry.Result, upstream state.ID) {
	m := c.plugin.monitor
	if m == nil {
		return
	}
	now := c.plugin.host.Uptime()
	answer := monitor.Answer{Upstream: upstream, Tier: cmp.Or(c.demand.Speed, c.demand.ServiceTier), Served: r.Served, Limits: r.Limits, AnsweredAt: r.AnsweredAt}
	refusal := monitor.Refusal{Source: advice.SourceUpstream, Class: r.Verdict.Class, Reason: r.Verdict.Reason, Wait: r.Wait}
	switch r.Outcome {
	case telemetry.RefusedLocally:
		refusal.Source = advice.SourceLocal
		m.NoteRefusal(r.Call, &refusal, now)
		return
	case telemetry.RefusedUpstream:
		m.NoteRefusal(r.Call, &refusal, now)
		answer.Refusal = &refusal
	case telemetry.Error:
		if r.Fault != "" {
			m.NoteRefusal(r.Call, &monitor.Refusal{Source: advice.SourceUpstream, Class: policy.ClassNone, Reason: r.Fault}, now)
		}
	}
	// A key that the provider has rejected is no account.
	if r.Served && c.demand.Spends || answer.Refusal != nil || upstream != (state.ID{}) {
		answer.Account = c.reservation.Account()
		m.NoteAnswer(r.Call, &answer, now)
	}
}
