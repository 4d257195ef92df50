package filter_test

import (
	"encoding/base64"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/wire"
)

const (
	xaiURL    = "https://api.x.ai/xai_api."
	xaiAgent  = "XaiSdk/1.21.0 grpc-python/1.86.1"
	geminiRPC = "https://generativelanguage.googleapis.com/google.ai.generativelanguage.v1beta.GenerativeService/"
	vertexRPC = "https://us-central1-aiplatform.googleapis.com/google.cloud.aiplatform.v1.PredictionService/"
)

// proto makes a message of field numbers, each followed by an int or a string.
func proto(fields ...any) string {
	var message []byte
	for i := 0; i < len(fields); i += 2 {
		number := protowire.Number(fields[i].(int))
		if count, isNumber := fields[i+1].(int); isNumber {
			message = protowire.AppendVarint(protowire.AppendTag(message, number, protowire.VarintType), uint64(count))
		} else {
			message = protowire.AppendString(protowire.AppendTag(message, number, protowire.BytesType), fields[i+1].(string))
		}
	}
	return string(message)
}

func grpcBody(messages ...string) string {
	var body []byte
	for _, message := range messages {
		body = wire.AppendGRPCMessage(body, []byte(message))
	}
	return string(body)
}

func rpc(url, message string, headers ...string) host.Request {
	headers = append(headers, "content-type", "application/grpc", "authorization", "Bearer k")
	return host.Request{URL: url, Body: grpcBody(message), Chunked: true, HTTP2: true, Headers: pairs(headers...)}
}

func xaiChat(model string, tokens int, headers ...string) host.Request {
	message := proto(1, proto(1, proto(1, strings.Repeat("word ", tokens)), 2, 1), 2, model, 7, 10)
	return rpc(xaiURL+"Chat/GetCompletion", message, append(headers, "user-agent", xaiAgent)...)
}

func rpcAnswer(messages ...string) host.Response {
	return host.Response{Headers: pairs("content-type", "application/grpc"), Body: grpcBody(messages...), Trailers: pairs("grpc-status", "0")}
}

func xaiAnswer(input, output int) host.Response {
	return rpcAnswer(proto(2, proto(3, proto(1, "Hi")), 9, proto(1, output, 2, input, 3, input+output)))
}

func rpcError(code int, message string, more ...string) host.Response {
	return host.Response{Headers: pairs(append(more, "content-type", "application/grpc", "grpc-status", strconv.Itoa(code), "grpc-message", message)...)}
}

// Every answer reports 2,900 tokens of input and 250 of output.
func TestGRPCIsCounted(t *testing.T) {
	xaiUsage, xaiAsk := proto(1, 200, 2, 2900, 3, 3150, 6, 50, 7, 900), proto(1, proto(1, proto(1, "Hi")), 2, "m")
	text := func(field int) string { return proto(field, proto(1, "Hello")) }
	vertexModel := "projects/p/locations/l/publishers/google/models/m"
	inEachInstall(t, limits(`{"name":"l","match":{"model":"m"},"count":"total","tpd":1000000000}`), func(t *testing.T, h *host.Host, _ host.Install) {
		for url, c := range map[string]struct {
			request string
			answer  []string
		}{
			xaiURL + "Chat/GetCompletion":      {xaiAsk, []string{proto(1, "id", 2, text(3), 9, xaiUsage)}},
			xaiURL + "Chat/GetCompletionChunk": {xaiAsk, []string{proto(2, text(1), 6, proto(1, 1, 2, 2900, 3, 2901)), "", proto(2, text(1), 6, xaiUsage)}},
			xaiURL + "Chat/CompactContext":     {proto(1, "m"), []string{proto(4, xaiUsage)}},
			xaiURL + "Sample/SampleText":       {proto(1, "Hi", 3, "m"), []string{proto(9, xaiUsage)}},
			geminiRPC + "GenerateContent":      {proto(1, "models/m"), []string{proto(3, proto(1, 2900, 2, 200, 3, 3150, 10, 50))}},
			vertexRPC + "StreamGenerateContent": {proto(2, text(2), 5, vertexModel), []string{
				proto(2, proto(2, text(2))), proto(2, proto(2, text(2)), 4, proto(1, 2900, 2, 200, 3, 3150, 14, 50)),
			}},
			vertexRPC + "StreamRawPredict": {proto(1, vertexModel, 2, proto(2, `{"model":"inner","max_tokens":9}`)), []string{
				proto(2, "data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":29"), proto(2, "00}}}\n\ndata: {\"usage\":{\"output_tokens\":250}}\n\n"),
			}},
		} {
			request, answer := rpc(url, c.request), rpcAnswer(c.answer...)
			for _, size := range []int{1, 7, 1000} {
				r, a, before := request, answer, used(h)
				r.Body, r.Chunks, a.Body, a.Chunks = "", host.Split(r.Body, size), "", host.Split(a.Body, size)
				call := h.Do(r, always(a))
				same(t, url+": charged", used(h)-before, 3150)
				same(t, url+": passed unchanged", call.Body == answer.Body && call.Upstream[0].Body == request.Body && call.Trailers.Get("grpc-status") == "0", true)
			}
		}
	})
}

func TestADuplexStreamsTurnsAddUp(t *testing.T) {
	turn := proto(10, proto(1, 100, 2, 10, 3, 110))
	same(t, "charged", spent(t, "", rpc(geminiRPC+"BidiGenerateContent", ""), rpcAnswer(turn, turn, turn)), 330)
}

func TestADeferredCompletionIsSettledWhenItIsFetched(t *testing.T) {
	h := start(t, limits(`{"name":"l","tpd":10000}`))
	begin := rpc(xaiURL+"Chat/StartDeferredCompletion", proto(2, "m", 7, 9000))
	h.Do(begin, always(rpcAnswer(proto(1, "job"))))
	expect(t, h.Do(begin, nil), 200, "grpc-status", "8")
	fetch := rpc(xaiURL+"Chat/GetDeferredCompletion", proto(1, "job"))
	for _, answer := range []string{proto(2, 3), proto(1, proto(9, proto(1, 5, 2, 6, 3, 11)), 2, 1), proto(1, proto(9, proto(1, 5, 2, 6, 3, 11)), 2, 1)} {
		h.Do(fetch, always(rpcAnswer(answer)))
	}
	same(t, "output counted", h.Metric("llmlimit_tokens_total", "kind=output"), 5)
	same(t, "the next passes", reached(h.Do(begin, nil)), true)
}

func TestOurRefusalsInGRPC(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","match":{"model":"m"},"rpm":6,"burst":{"rpm":1}},{"name":"no","match":{"model":"banned"},"rpm":0}`), func(t *testing.T, h *host.Host, _ host.Install) {
		h.Do(xaiChat("m", 1), always(xaiAnswer(1, 1)))
		c := h.Do(xaiChat("m", 1), nil)
		expect(t, c, 200, "grpc-status", "14", "x-llmlimit-reason", "l:rpm")
		near(t, "the pushback", time.Duration(number(t, c, "grpc-retry-pushback-ms"))*time.Millisecond, 10*time.Second, time.Second)
		same(t, "it has only trailers", c.Body == "" && c.Trailers == nil && strings.Contains(c.Headers.Get("grpc-message"), "Limit 6"), true)
		for name, r := range map[string]host.Request{
			"the last try":        xaiChat("m", 1, "grpc-previous-rpc-attempts", "4"),
			"a large prompt":      xaiChat("m", 60_000),
			"a deadline too near": xaiChat("m", 1, "grpc-timeout", "1500m"),
			"another client":      rpc(geminiRPC+"GenerateContent", proto(1, "m")),
		} {
			same(t, name, h.Do(r, nil).Headers.Get("grpc-status"), "8")
		}
		expect(t, h.Do(xaiChat("banned", 1), nil), 200, "grpc-status", "8", "grpc-retry-pushback-ms", "-1")
	})
}

func TestProvidersRefusalsInGRPC(t *testing.T) {
	detail := func(kind, value string) string { return proto(1, "type.googleapis.com/google.rpc."+kind, 2, value) }
	rich := func(details ...any) []string {
		return []string{"grpc-status-details-bin", base64.RawStdEncoding.EncodeToString([]byte(proto(details...)))}
	}
	gemini, throttle := rpc(geminiRPC+"GenerateContent", proto(1, "m")), rpcError(8, "Too many requests.%20Please try again in 3s.")
	late := host.Response{Headers: throttle.Headers[:1], Trailers: throttle.Headers[1:], Chunks: []string{grpcBody("")}}
	for name, c := range map[string]struct {
		request host.Request
		answer  host.Response
		want    []string
	}{
		"a throttle":       {xaiChat("m", 1), throttle, []string{"grpc-status", "14", "grpc-retry-pushback-ms", "3000", "x-llmlimit-class", "throttle"}},
		"one in trailers":  {xaiChat("m", 1), late, []string{"grpc-status", "14", "grpc-retry-pushback-ms", "3000"}},
		"spent credit":     {xaiChat("m", 1), rpcError(8, "Your team has used all available credits."), []string{"grpc-status", "8", "grpc-retry-pushback-ms", "-1", "x-llmlimit-class", "quota"}},
		"a wrong request":  {xaiChat("m", 1), rpcError(3, "No such model."), []string{"grpc-status", "3", "grpc-retry-pushback-ms", "", "x-llmlimit-class", ""}},
		"Google's wait":    {gemini, rpcError(8, "Exhausted", rich(3, detail("RetryInfo", proto(1, proto(1, 7))))...), []string{"grpc-status", "8", "x-llmlimit-wait-ms", "7000"}},
		"Google's per day": {gemini, rpcError(8, "Exhausted", rich(3, detail("QuotaFailure", proto(1, proto(5, "RequestsPerDay"))))...), []string{"x-llmlimit-class", "quota"}},
	} {
		t.Run(name, func(t *testing.T) {
			inEachInstall(t, host.Config{Plugin: `{"errors":"openai"}`}, func(t *testing.T, h *host.Host, install host.Install) {
				call := h.Do(c.request, always(c.answer))
				if install == host.Single && c.answer.Trailers != nil { // its headers have left
					same(t, "class", call.FilterState("llmlimit_class"), "throttle")
					return
				}
				expect(t, call, 200, c.want...)
				same(t, "it has only trailers", call.Body == "" && call.Trailers == nil, true)
			})
		})
	}
}

func TestGRPCThatCannotBeReadIsEstimated(t *testing.T) {
	compressed := "\x01" + grpcBody(strings.Repeat("x", 600))[1:]
	for name, body := range map[string]string{"compressed": compressed, "malformed": grpcBody("\x0a\xff\x7f" + strings.Repeat("x", 600))} {
		h := start(t, limits(roomyLimit))
		r, answer := xaiChat("m", 1), rpcAnswer()
		r.Body, answer.Body = body, body
		call := h.Do(r, always(answer))
		same(t, name+": passed unchanged", call.Body == body && call.Upstream[0].Body == body, true)
		same(t, name+": metric", h.Metric("llmlimit_unreadable_total", "kind=grpc"), 2)
		if got := used(h); got < 600 || got > 1000 {
			t.Errorf("%s: charged %d", name, got)
		}
		h = start(t, limits(`{"name":"no","match":{"model":"banned"},"rpm":0}`))
		same(t, name+": got round a model's limit", reached(h.Do(r, nil)), false)
	}
}

func TestOtherGRPCMeetsNoLimit(t *testing.T) {
	h := start(t, limits(`{"name":"l","rpm":0}`))
	for url, message := range map[string]string{
		xaiURL + "Models/ListLanguageModels": "", vertexRPC + "Predict": proto(1, "projects/p/locations/l/endpoints/7"),
		"http://models/tensorflow.serving.PredictionService/Predict": proto(1, "m"),
	} {
		same(t, url, reached(h.Do(rpc(url, message), nil)), true)
	}
}

// playXAI makes a call as xai-sdk does, and counts it once it has succeeded.
func playXAI(h *host.Host, attempt int, u host.Upstream, served *int) {
	r := xaiChat("m", 1)
	if attempt > 0 {
		r = xaiChat("m", 1, "grpc-previous-rpc-attempts", strconv.Itoa(attempt))
	}
	c := h.Start(r, u)
	var look func()
	look = func() {
		pushback, err := strconv.Atoi(c.Headers.Get("grpc-retry-pushback-ms"))
		if err != nil {
			pushback = 100 << attempt
		}
		switch {
		case !c.Done:
			h.After(time.Millisecond, look)
		case c.Trailers.Get("grpc-status") == "0":
			*served++
		case c.Headers.Get("grpc-status") == "14" && attempt < 4 && pushback >= 0:
			h.After(time.Duration(pushback)*time.Millisecond, func() { playXAI(h, attempt+1, u, served) })
		}
	}
	look()
}

func TestABurstAtXAIsOwnLimitIsAllServed(t *testing.T) {
	h, served := start(t, host.Config{}), 0
	const each = time.Second / 5
	emptyAt := -time.Hour
	provider := func(*host.Received) host.Response {
		emptyAt = max(emptyAt, h.Elapsed()-2*each)
		if h.Elapsed()-emptyAt < each {
			return rpcError(8, "Too many requests for team t and model m. Your team's rate limit is Requests per Second (actual/limit): 6/5.")
		}
		emptyAt += each
		return xaiAnswer(1, 1)
	}
	for i := range 40 {
		h.After(time.Duration(i)*3*time.Millisecond, func() { playXAI(h, 0, provider, &served) })
	}
	h.RunUntil(func() bool { return served == 40 }, time.Minute)
	near(t, "the time", h.Elapsed(), 9*time.Second, 2*time.Second) // the limit allows 7.6 s
	same(t, "served", served, 40)
}
