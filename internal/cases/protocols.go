package cases

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// This file makes the messages of gRPC calls and of WebSockets.

func (r *request) isSocket() bool {
	return strings.HasPrefix(r.url, "ws://") || strings.HasPrefix(r.url, "wss://")
}

func (r *request) isGRPC() bool { return strings.HasPrefix(r.url, "grpc://") }

// findProtocols looks up each socket and gRPC method in the policy's own tables, and refuses one that they lack.
func (c *Case) findProtocols(config *policy.Config) error {
	var engine *policy.Engine
	for _, s := range c.steps {
		if s.calls == 0 || !s.request.isSocket() && !s.request.isGRPC() {
			continue
		}
		if engine == nil {
			var err error
			if engine, err = policy.NewEngine(config, nil); err != nil {
				return err
			}
		}
		u, _ := url.Parse(s.request.url) // checkURL has passed it
		h := wire.Headers{{":path", u.RequestURI()}, {":method", "POST"}, {"content-type", "application/grpc"}}
		if s.request.isSocket() {
			h = wire.Headers{h[0], {":method", "GET"}, {"upgrade", "websocket"}}
		}
		s.request.known = engine.Target(h)
		if t := s.request.known; t.GRPC == nil && t.Protocol == wire.ProtocolOther {
			return s.Errorf("the filter does not read the messages at this URL's path, so none can be made")
		}
	}
	return nil
}

func (r *request) grpcBody() string {
	fields := &r.known.GRPC.Request
	message := fields.AppendField(nil, "text", provider.Prompt(r.inputTokens))
	message = fields.AppendField(message, "model", cmp.Or(r.model, defaultModel))
	if r.maxTokens > 0 {
		message = fields.AppendField(message, "max_tokens", r.maxTokens)
	}
	return string(wire.AppendGRPCMessage(nil, message))
}

// statusOverGRPC is for gRPC and Gemini Live, which have no code for a payment that is due.
func statusOverGRPC(status int) int {
	if status == 402 {
		return 429
	}
	return status
}

// errorMessage returns the words of an error's body.
func errorMessage(body string) string { return cmp.Or(gjson.Get(body, "error.message").Str, body) }

func (a answer) buildGRPC(r *request) host.Response {
	response := host.Response{Headers: append(slices.Clip(a.headers), [2]string{"content-type", "application/grpc"}), Delay: a.delay, Gap: a.gap, Abort: a.disconnect}
	if a.status >= 300 {
		response.Headers = append(response.Headers, [2]string{"grpc-status", wire.GRPCCode(statusOverGRPC(a.status))}, [2]string{"grpc-message", url.PathEscape(errorMessage(a.body))})
		return response
	}
	fields, u := &r.known.GRPC.Answer, a.usageFor(r)
	prompt := u.input + u.cacheRead + u.cacheWrite
	message := fields.AppendField(nil, "json", `{"usage":`+u.json()+`}`)
	for i, count := range []int{prompt, u.cacheRead, u.output, u.reasoning, prompt + u.output + u.reasoning} {
		message = fields.AppendField(message, []string{"prompt", "cached", "output", "reasoning", "total"}[i], count)
	}
	response.Body, response.Trailers = string(wire.AppendGRPCMessage(nil, message)), host.Headers{{"grpc-status", "0"}}
	return response
}

// turn returns the message that asks for a response on a socket.
func (r *request) turn() string {
	prompt, options := provider.Prompt(r.inputTokens), map[string]any{}
	if r.maxTokens > 0 {
		options["max_output_tokens"] = r.maxTokens
	}
	switch r.known.Protocol {
	case wire.ProtocolGeminiLive:
		return `{"clientContent":{"turns":[{"parts":[{"text":` + jsonText(prompt) + `}]}],"turnComplete":true}}`
	case wire.ProtocolRealtime:
		options["instructions"] = prompt
		return jsonText(map[string]any{"type": "response.create", "response": options})
	}
	if r.serviceTier != "" {
		options["service_tier"] = r.serviceTier
	}
	options["type"], options["model"], options["input"] = "response.create", cmp.Or(r.model, defaultModel), prompt
	return jsonText(options)
}

// responseID stands for the id that each response is given as it is sent.
const responseID = "resp_of_this_case"

// buildTurn returns the server's messages as Chunks. A Body is the reason with which it closes the socket.
func (a answer) buildTurn(r *request) host.Response {
	response := host.Response{Status: a.status, Headers: a.headers, Chunks: a.events, Delay: a.delay, Gap: a.gap, Abort: a.disconnect}
	protocol, u, failure := r.known.Protocol, a.usageFor(r), cmp.Or(gjson.Get(a.body, "error").Raw, `{"message":`+jsonText(a.body)+`}`)
	created := `{"type":"response.created","response":{"id":"` + responseID + `"}}`
	switch {
	case a.events != nil, a.disconnect && a.status == 0 && a.usage == nil:
	case a.status >= 300 && protocol == wire.ProtocolGeminiLive:
		_, document := wire.GRPCError(wire.Headers{{"grpc-status", wire.GRPCCode(statusOverGRPC(a.status))}})
		response.Body = gjson.GetBytes(document, "error.status").Str + ": " + errorMessage(a.body)
	case a.status >= 300:
		response.Chunks = []string{string(wire.WithHeaders(`{"type":"error","status":`+strconv.Itoa(a.status)+`,"error":`+failure+`}`, wire.Headers(a.headers)))}
	case a.hasBody:
		response.Chunks = []string{a.body}
	case protocol == wire.ProtocolGeminiLive:
		response.Chunks = []string{`{"serverContent":{"turnComplete":true},"usageMetadata":` + u.json() + `}`}
	case protocol == wire.ProtocolRealtime:
		response.Chunks = []string{created, `{"type":"response.done","response":{"id":"` + responseID + `","usage":` + u.json() + `}}`}
	default:
		response.Chunks = []string{created, `{"type":"response.completed","response":{"id":"` + responseID + `","usage":` + u.json() + `}}`}
	}
	return response
}
