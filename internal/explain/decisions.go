package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// rule names the override of a decision if one gave its value, or else the first of the built-in rules that did.
func (e *explainer) rule(stage policy.Stage, decision string, builtin ...string) string {
	return e.ofStep(e.step(stage, slices.Concat([]string{"custom." + decision}, builtin, []string{"builtin." + decision})...))
}

// explainProvider reports whether this is an LLM call.
func (e *explainer) explainProvider() bool {
	rule := e.rule(policy.StageIdentify, "provider", "identify.known", "identify.likeliest")
	if e.provider == nil {
		e.decide("provider", "none: not an LLM call, so the filter leaves it alone", rule)
		return false
	}
	switch {
	case e.call.Upstream != nil:
		rule = "that of the upstream " + e.call.Upstream.Name
	case e.step(policy.StageIdentify, "custom.provider").Line > 0:
	case e.step(policy.StageIdentify, "identify.pinned_host").Line > 0:
		rule = cmp.Or(e.settings["hosts"], rule)
	case e.step(policy.StageIdentify, "identify.host_owner").Line > 0:
		rule = cmp.Or(e.row("name", e.provider.Name, eval.Value{}), rule)
	case e.step(policy.StageIdentify, "identify.known").Line > 0:
		rule = cmp.Or(e.settings["provider"], rule)
	}
	e.decide("provider", e.provider.Name, rule)
	return true
}

func (e *explainer) explainCaller() {
	c := e.call.Client()
	waits := "reads no hint"
	if c.MaxWait > 0 {
		waits = "waits up to " + c.MaxWait.String()
	}
	row := e.row("sdk", c.SDK, e.step(policy.StageClient, "clients.known").Value, "agent", "header", "endpoint")
	e.decide("client", fmt.Sprintf("%s: try %d of %d, %s", strings.TrimSpace(c.SDK+" "+c.Version), c.Attempt+1, max(c.Retries, c.Attempt)+1, waits),
		cmp.Or(row, e.ofStep(e.step(policy.StageClient, "clients.known"))))
	// The module's copy is cut short and cleaned, so a secret in it could not be found.
	if tenant := e.call.Tenant(); tenant != "" {
		setting := "tenant"
		if e.call.Team() != "" {
			setting = "keys"
		}
		e.decide("tenant", tenant, cmp.Or(e.ofStep(e.step(policy.StageTenant, "custom.tenant")), e.settings[setting], "the key's digest"))
	}
}

func (e *explainer) explainAdmission() {
	admission, found := e.call.Admit(), false
	for _, limit := range admission.Limits {
		if limit.Applies(&e.call) {
			found = true
			e.decide("limit", e.describeLimit(limit)+e.describeOverride(limit), cmp.Or(e.overrideRule(limit), e.limitRule(limit.Name)))
		}
	}
	if !found {
		e.decide("limit", "none of your own applies", "")
	}
	e.explainMisfits()
	if admission.Priority != 0 {
		e.decide("priority", strconv.Itoa(admission.Priority), e.rule(policy.StageAdmit, "priority"))
	}
	if admission.Deny != "" {
		e.decide("deny", admission.Deny, e.rule(policy.StageAdmit, "deny"))
	}
}

func (e *explainer) limitRule(name string) string {
	return cmp.Or(e.limits[name], e.ofStep(e.step(policy.StageAdmit, "custom.limits")))
}

func (e *explainer) describeLimit(limit *policy.Limit) string {
	var meters, per []string
	for _, m := range limit.FiguresFor(&e.call).Meters {
		meters = append(meters, m.Name+" "+figureOf(m))
	}
	for _, selector := range limit.Per {
		per = append(per, selector.String())
	}
	oneBucket := "proxy"
	if e.job.Loaded.Config.Fleet.Enabled() && !limit.ProxyScope {
		oneBucket = "fleet"
	}
	description := limit.Name + ": " + strings.Join(meters, ", ") + " per " + cmp.Or(strings.Join(per, " and "), oneBucket)
	if limit.Shadow || e.job.Loaded.Config.Shadow {
		description += ", in shadow"
	}
	return description
}

// figureOf gives a meter's amount as a configuration does.
func figureOf(m policy.Meter) string {
	if m.Unit == policy.UnitMoney {
		return strconv.FormatFloat(float64(m.Amount)/policy.Micros, 'f', -1, 64)
	}
	return strconv.FormatInt(m.Amount, 10)
}

func (e *explainer) explainVerdict() {
	x := e.exchange
	if e.response == nil {
		if x.Class() == "none" {
			e.decide("class", "none: nothing was refused", "")
		}
		return
	}
	e.decide("class", x.Class(), e.rule(policy.StageJudge, "class"))
	if reason := x.Call.FilterState("llmlimit_reason"); reason != "" {
		e.decide("reason", reason, e.reasonRule())
	}
	if e.response.Local == nil {
		e.explainEvidence()
	}
	verdict := e.call.Judge(e.response)
	e.decide("retry", strconv.FormatBool(verdict.Retry), e.rule(policy.StageJudge, "retry"))
	if verdict.Wait > 0 {
		e.decide("wait", verdict.Wait.String(), e.waitRule())
	} else if verdict.Retry {
		e.decide("wait", "none stated: back off up to "+verdict.Backoff.String(), e.waitRule())
	}
	if verdict.Status != 0 {
		e.decide("status", strconv.Itoa(verdict.Status), e.rule(policy.StageJudge, "status"))
	}
	e.explainSurprises(verdict)
}

func (e *explainer) explainSurprises(verdict policy.Verdict) {
	x := e.exchange
	switch {
	case x.Answer != nil && e.response.Failure == nil:
		e.note("The body is empty, cut off or not a readable error, so the verdict rests on the status and headers.")
	case x.Call.Status < 300 && verdict.Class != policy.ClassNone && !e.target.Socket && e.target.GRPC == nil:
		e.note("The error is inside a 200, whose headers had gone. With `stream_errors: status`, one that comes before any content gets real headers.")
	}
	if verdict.Retry && x.Call.Headers.Get("x-should-retry") == "false" && x.Call.Headers.Get("x-llmlimit-source") != "" {
		e.note("The policy allows a retry, but this client's tries would be spent before the wait is over, or the proxy has already retried.")
	}
	if e.call.Upstream != nil && x.Call.Headers.Get("x-should-retry") == "true" && (!verdict.Retry || x.Call.Headers.Get("retry-after-ms") == "1") {
		e.note("Another upstream can take the call sooner, so the client is told to retry, whatever the verdict says.")
	}
	if x.Answer != nil && x.Answer.Headers.Get("x-llmlimit-source") != "" {
		e.note("This response has already been through llmlimit, so its hints are not the provider's own.")
	}
}

func (e *explainer) reasonRule() string {
	if local := e.response.Local; local != nil {
		if name, _, ofLimit := strings.Cut(local.Reason, ":"); ofLimit && e.limitRule(name) != "" {
			return e.limitRule(name)
		}
		return "the filter's pacing or queue"
	}
	if e.overridesClass() {
		return e.rule(policy.StageJudge, "class")
	}
	step, what := e.correction()
	if what != "" {
		return e.ofStep(step)
	}
	return e.ofStep(e.step(policy.StageJudge, "marks.best_evidence", "refusal.reason"))
}

func (e *explainer) waitRule() string {
	switch {
	case e.call.Judge(e.response).Wait <= 0:
		return e.rule(policy.StageJudge, "wait_ms", "waits.backoff_ms")
	case e.response.Local != nil:
		return e.rule(policy.StageJudge, "wait_ms")
	}
	return e.rule(policy.StageJudge, "wait_ms", "waits.named_ms", "waits.stated_ms")
}

// explainHeaders compares what the client got with what the upstream sent.
func (e *explainer) explainHeaders() {
	got, sent := e.exchange.Call.Headers, e.exchange.Call.Headers[:0]
	if e.exchange.Answer != nil {
		sent = e.exchange.Answer.Headers
	}
	var names []string
	for _, h := range slices.Concat(got, sent) {
		if isAboutLimits(h[0]) && !wire.IsSecretHeader(h[0]) {
			names = append(names, h[0])
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		value, rule := strings.Join(got.Values(name), ","), "the provider's, unchanged"
		if !slices.Equal(got.Values(name), sent.Values(name)) {
			rule = e.headerRule(name, got.Values(name) == nil)
		}
		e.Headers = append(e.Headers, Line{e.safe(name), cmp.Or(e.safe(value), "(removed)"), rule})
	}
}

func isAboutLimits(name string) bool {
	return strings.HasPrefix(name, "x-llmlimit-") || strings.HasPrefix(name, "x-ratelimit-") || name == "x-should-retry" ||
		strings.Contains(name, "retry-after") || name == "grpc-status" || name == "grpc-retry-pushback-ms"
}

func (e *explainer) headerRule(name string, removed bool) string {
	switch {
	case e.provider == nil:
		return ""
	case strings.HasPrefix(name, "x-ratelimit-"):
		return e.limitHeaderRule(name)
	case e.pool != nil && (name == "x-llmlimit-upstream" || name == "x-llmlimit-failover" || e.refusedByPool()):
		return e.pools[e.pool.Name]
	case e.response == nil:
		return e.rule(policy.StageAdmit, "deny")
	case name == "x-llmlimit-source":
		return "who refused"
	case name == "x-llmlimit-class":
		return e.rule(policy.StageJudge, "class")
	case name == "x-llmlimit-reason":
		return e.reasonRule()
	case name == "x-should-retry" || name == "grpc-status" || removed || e.exchange.Call.Headers.Get(name) == "-1":
		return e.rule(policy.StageJudge, "retry")
	}
	return e.waitRule()
}

// limitHeaderRule names the limit whose figure the headers give, or else the provider's row, which lists its spellings.
func (e *explainer) limitHeaderRule(name string) string {
	_, unit, _ := strings.Cut(strings.TrimPrefix(name, "x-ratelimit-"), "-")
	figure := e.exchange.Call.Headers.Get("x-ratelimit-limit-" + unit)
	hasFigure := func(m policy.Meter) bool { return m.Unit.String() == unit && strconv.FormatInt(m.Amount, 10) == figure }
	for _, limit := range e.call.Admit().Limits {
		switch {
		case !limit.Applies(&e.call) || limit.Shadow || !slices.ContainsFunc(limit.FiguresFor(&e.call).Meters, hasFigure):
		case slices.ContainsFunc(limit.Meters, hasFigure):
			return e.limitRule(limit.Name)
		default:
			return cmp.Or(e.overrideRule(limit), e.limitRule(limit.Name))
		}
	}
	return e.row("name", e.provider.Name, eval.Value{})
}
