package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// readingEntry is the rule that gives the table of paths, and all else that is asked once at the start.
const readingEntry = "llmlimit/reading/rules"

// readingRules is the value of readingEntry.
type readingRules struct {
	paths                        wire.Paths
	reasoningModels, plainModels patterns
	pacedApart                   pacedApart
	notGenerating                []string
	retriedStatuses              string
}

// loadReadingRules takes what an older plan lacks from the module's own.
func (e *Engine) loadReadingRules() error {
	rules, err := e.evalAtStart(e.program, readingEntry)
	if failure, ok := errors.AsType[*eval.Error](err); ok && failure.Code == eval.CodeInternal {
		rules, err = e.evalAtStart(e.builtin, readingEntry)
	}
	if err == nil {
		err = e.reading.decode(newDecoder(e, rules, false))
	}
	if err == nil && !rules.Get("retried_statuses").Defined() {
		rules, err = e.evalAtStart(e.builtin, readingEntry)
	}
	if err == nil {
		err = e.reading.decodeTables(newDecoder(e, rules, false))
	}
	if err != nil {
		return &ConfigError{Field: "policy", Reason: err.Error()}
	}
	return nil
}

// evalAtStart evaluates a rule that reads no input.
func (e *Engine) evalAtStart(program *eval.Program, entry string) (eval.Value, error) {
	options := e.budget
	options.Now = func() time.Time { return time.Time{} }
	result, err := program.Eval(entry, eval.Value{}, options)
	return result.Value, err
}

// decodeTables reads the members that release 0.1 did not have.
func (r *readingRules) decodeTables(d decoder) error {
	r.notGenerating = d.get("not_generating").each(decoder.text)
	r.retriedStatuses = strings.Join(d.get("retried_statuses").each(func(status decoder) string {
		return strconv.FormatInt(status.integer(200, 599), 10)
	}), ",")
	return d.err()
}

// RetriedStatuses lists, with commas, the statuses that by themselves mean a refusal that passes.
func (e *Engine) RetriedStatuses() string { return e.reading.retriedStatuses }

// Generates reports whether the call's endpoint can answer with output tokens. An unknown one can.
func (c *Call) Generates() bool {
	return !slices.Contains(c.engine.reading.notGenerating, string(c.Target.Endpoint))
}

func (r *readingRules) decode(d decoder) error {
	for _, row := range d.required().get("paths").items() {
		rule := decodePathRule(row)
		if d.first != nil {
			return fmt.Errorf("the row for the path %s: %w", document.Quote(rule.Pattern), d.first)
		}
		if err := r.paths.Add(rule); err != nil {
			return fmt.Errorf("the path %s %w", document.Quote(rule.Pattern), err)
		}
	}
	for _, pattern := range d.get("reasoning_models").items() {
		r.reasoningModels.add(strings.ToLower(pattern.text()))
	}
	for _, pattern := range d.get("plain_models").items() {
		r.plainModels.add(strings.ToLower(pattern.text()))
	}
	r.pacedApart = decodePacedApart(d.get("paced_apart"))
	return d.err()
}

var pathMembers = []string{"path", "endpoint", "methods", "model_after", "needs_model", "stream", "starts_job", "duplex", "needs_shape", "protocol", "grpc"}

func decodePathRule(d decoder) wire.PathRule {
	rule := wire.PathRule{
		Pattern:    d.get("path").required().text(),
		Methods:    wire.Methods(d.get("methods").choice("post", "other", "any", "upgrade")),
		ModelAfter: d.get("model_after").text(),
		NeedsModel: d.get("needs_model").boolean(),
		Target: wire.Target{
			Endpoint:   decodeEndpoint(d.get("endpoint").required()),
			Stream:     d.get("stream").boolean(),
			StartsJob:  d.get("starts_job").boolean(),
			Duplex:     d.get("duplex").boolean(),
			NeedsShape: d.get("needs_shape").boolean(),
			Protocol:   wire.Protocol(d.get("protocol").choice("other", "responses", "realtime", "gemini_live")),
			GRPC:       decodeMethod(d.get("grpc")),
		},
	}
	known := 0
	for _, name := range pathMembers {
		if d.value.Get(name).Defined() {
			known++
		}
	}
	if known < d.value.Len() {
		d.fail("expected no members but %s", strings.Join(pathMembers, ", "))
	}
	if rule.NeedsModel && rule.ModelAfter == "" {
		d.get("needs_model").fail("has no use without model_after")
	}
	if rule.Target.Protocol != wire.ProtocolOther && rule.Methods != wire.MethodsUpgrade {
		d.get("protocol").fail(`has no use without "methods": "upgrade"`)
	}
	return rule
}

func decodeMethod(d decoder) *wire.Method {
	if !d.value.Defined() {
		return nil
	}
	request, requestErr := wire.ParseRequestFields(d.get("request").required().text())
	answer, answerErr := wire.ParseAnswerFields(d.get("answer").required().text())
	if err := cmp.Or(requestErr, answerErr); err != nil {
		d.fail("%v", err)
	}
	return &wire.Method{Request: request, Answer: answer}
}

// decodeEndpoint returns one of the constants, which compare faster than a copy would.
func decodeEndpoint(d decoder) wire.Endpoint {
	name := d.text()
	if i := slices.Index(wire.Endpoints, wire.Endpoint(name)); i >= 0 {
		return wire.Endpoints[i]
	}
	d.fail("there is no endpoint %s%s", document.Quote(name), document.Suggest(name, endpointNames()))
	return ""
}

// Target reads a request's headers by this policy's paths. It is for tools.
func (e *Engine) Target(h wire.Headers) wire.Target {
	return e.reading.paths.TargetOf(h, h.Get(":path"))
}

// BuiltinTarget reads a method and a path by the built-in policy. It is for tools.
func BuiltinTarget(method, path string) wire.Target { return builtinPaths().Target(method, path) }

var builtinPaths = sync.OnceValue(func() *wire.Paths {
	engine, err := NewEngine(&Config{}, nil)
	if err != nil {
		panic(err) // tests load the built-in policy
	}
	return &engine.reading.paths
})

// Describe records what the body says of the call. A model in the path is the one that the provider uses.
func (c *Call) Describe(r *wire.Request) {
	model := c.Target.Model
	if model == "" {
		model, c.Doubtful = r.Model, r.Doubtful || c.Target.HidesModel()
	}
	c.sentModel, model = model, strings.ToLower(model)
	c.Model, c.writtenModel, c.Stream = c.bareModel(model), "", c.Target.Stream || r.Stream
	c.options, c.routedEarly = optionsOf(r, &c.Target), c.Upstream != nil
	if len(c.Model) < len(model) {
		c.writtenModel = model
	}
}

// NeedsShape reports whether only its body can show that the request is an LLM call.
func (c *Call) NeedsShape() bool {
	return c.Target.NeedsShape || c.provider.NeedsModel && c.Target.Model == ""
}

// ReasonsByDefault reports whether the call's model reasons out of sight unless it is told not to.
func (c *Call) ReasonsByDefault() bool {
	rules := &c.engine.reading
	return rules.reasoningModels.match(c.Model) && !rules.plainModels.match(c.Model)
}

// MayRunAnyModel reports a call that leaves the model to something stored, such as a prompt or an agent.
func (c *Call) MayRunAnyModel() bool {
	switch c.Target.Endpoint {
	case wire.EndpointResponses, wire.EndpointInteractions, wire.EndpointGenerateContent, wire.EndpointPredict, wire.EndpointNativeChat,
		wire.EndpointCompletions, wire.EndpointConversations, wire.EndpointAgent, wire.EndpointJobs, wire.EndpointSessions:
		return c.Model == ""
	}
	return false
}
