package explain

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/cases"
	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// trace is the policy run again on one exchange, to find the rule behind each value.
// The module keeps no trace, and its decisions are cached.
type trace struct {
	exchange *cases.Exchange
	// named is the call as its caller sent it, and call as it was once a pool had given it an upstream.
	named, call policy.Call
	pool        *policy.Pool
	provider    *policy.Provider
	// target is that of the request's headers, which for a socket is not its turn's.
	target wire.Target
	// response is nil if there was nothing to judge.
	response *policy.Response
	stages   [policy.NumStages]policy.Explanation
}

func (t *trace) Property(path ...string) string {
	value, _ := t.exchange.Request.Properties[strings.Join(path, ".")].(string)
	return value
}

func (t *trace) Now() time.Time { return t.exchange.Time }

func (t *trace) PolicyError(error) {} // each Explanation has its own

func newTrace(config *policy.Config, x *cases.Exchange) (*trace, error) {
	t := &trace{exchange: x}
	engine, err := policy.NewEngine(config, t)
	if err != nil {
		return nil, err
	}
	t.provider = engine.Begin(&t.call, requestHeaders(x))
	t.stages[policy.StageIdentify] = t.call.Explain(policy.StageIdentify, nil)
	if t.provider == nil {
		return t, nil
	}
	if isCall := t.readBody(); !isCall {
		t.provider = nil
		return t, nil
	}
	t.named = t.call
	t.pool = t.findPool(config.Pools)
	t.stages[policy.StageClient] = t.call.Explain(policy.StageClient, nil)
	t.stages[policy.StageTenant] = t.call.Explain(policy.StageTenant, nil)
	if t.pool != nil {
		if u := chosenIn(t.pool, t.chosen()); u != nil {
			t.call = t.named.Via(u)
			t.provider = t.call.Provider()
		}
	}
	t.readResponse()
	for _, stage := range []policy.Stage{policy.StageAdmit, policy.StageJudge} {
		if stage != policy.StageJudge || t.response != nil {
			t.stages[stage] = t.call.Explain(stage, t.response)
		}
	}
	return t, nil
}

func method(x *cases.Exchange) string {
	if x.Request.Body == "" {
		return cmp.Or(x.Request.Method, "GET")
	}
	return cmp.Or(x.Request.Method, "POST")
}

func requestHeaders(x *cases.Exchange) wire.Headers {
	u, _ := url.Parse(x.Request.URL) // the case has been checked
	given := x.Request.Headers
	h := wire.Headers{{":method", method(x)}, {":authority", cmp.Or(given.Get("host"), u.Host)}, {":path", u.RequestURI()}}
	if u.Scheme == "ws" || u.Scheme == "wss" {
		h = append(h, [2]string{"upgrade", "websocket"})
	}
	return append(h, given...)
}

func (t *trace) readBody() (isCall bool) {
	t.target = t.call.Target
	if t.target.Socket {
		t.readTurn()
		return true
	}
	var skimmer wire.RequestSkimmer
	skimmer.Reset(t.call.Headers)
	if t.target.GRPC != nil {
		skimmer.ExpectGRPC(&t.target.GRPC.Request)
	}
	skimmer.Write([]byte(t.exchange.Request.Body))
	t.call.Describe(new(skimmer.Finish()))
	return !t.call.NeedsShape() || skimmer.Fits(t.call.Target.Endpoint) || skimmer.Unreadable()
}

func (t *trace) readResponse() {
	x := t.exchange
	if x.Answer == nil {
		if class := x.Class(); class != "none" && class != "denied" {
			// Not every socket's refusal has headers.
			ms, _ := strconv.Atoi(cmp.Or(x.Call.Headers.Get("x-llmlimit-wait-ms"), x.Call.FilterState("llmlimit_wait_ms")))
			reason := cmp.Or(x.Call.Headers.Get("x-llmlimit-reason"), x.Call.FilterState("llmlimit_reason"))
			local := policy.Local{Class: policy.Class(class), Reason: reason, Wait: time.Duration(ms) * time.Millisecond}
			t.response = &policy.Response{Status: 429, Limits: wire.NoLimits(), Local: &local}
		}
		return
	}
	r := &policy.Response{Status: cmp.Or(x.Answer.Status, 200), Headers: wire.Headers(x.Answer.Headers)}
	r.Limits = wire.ParseLimits(r.Headers, t.provider.LimitHeaders, t.Now)
	body := []byte(x.Answer.Body + strings.Join(x.Answer.Chunks, ""))
	if status, document := wire.GRPCError(r.Headers); status != 0 {
		r.Status, body = status, document
	}
	if t.target.Socket {
		t.readEvents(r)
		return
	}
	if r.Status >= 300 {
		t.response = r
		if len(body) <= wire.MaxErrorBody {
			r.Failure = wire.ParseFailure(r.Headers, body)
		}
		return
	}
	var reader wire.AnswerReader
	reader.Reset(r.Headers)
	if t.target.GRPC != nil {
		reader.ExpectGRPC(&t.target)
	}
	reader.Write(body)
	reader.Finish()
	r.Failure, r.Replaceable = reader.Failure(), x.Call.Status >= 300
	if r.Failure != nil {
		t.response = r
	}
}

// step returns the first of the rules, under data.llmlimit, that gave a value in a stage.
func (t *trace) step(stage policy.Stage, rules ...string) eval.Step {
	for _, rule := range rules {
		for _, step := range t.stages[stage].Steps {
			if step.Rule == "data.llmlimit."+rule {
				return step
			}
		}
	}
	return eval.Step{}
}

func text(v eval.Value) string {
	s, _ := v.Text()
	return s
}
