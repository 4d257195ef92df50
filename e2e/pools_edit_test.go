package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// TestPoolEdits has Envoy Gateway's buffer and Istio's retry policy, under which Envoy also keeps the body.
func TestPoolEdits(t *testing.T) {
	each(t, exact, func(t *testing.T, target rig.Target) {
		port := rig.StartUpstream(t, script{"digest": http.HandlerFunc(digestBody), "stream": http.HandlerFunc(streamIDs), "quote": http.HandlerFunc(quoteKey)})
		p := rig.Start(t, rig.Setup{
			Target: target, BufferLimit: 32 << 10, RetryOn: "connect-failure,refused-stream,unavailable", UpstreamHTTP2: true,
			Pooled: map[string]int{"east": port},
			Config: rig.JSON(rig.PoolConfig(rig.With(rig.PoolUpstream("east", port), rig.Object{"model": "the-deployment"}))),
		})
		editedBodies(t, p)
		taggedStreams(t, p)
		maskedKeys(t, p)
	})
}

func teamCall(name, path, body string, http2 bool) rig.Request {
	return rig.Request{Host: "llm.internal", Path: path, Key: rig.TeamKey, Header: rig.Header{"x-case": name}, Body: body, HTTP2: http2}
}

func digestOf(body string) string {
	return fmt.Sprintf("%d %x", len(body), sha256.Sum256([]byte(body)))
}

// digestBody says in its headers what it was sent.
func digestBody(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	w.Header().Set("x-body", digestOf(string(body)))
	w.Header().Set("x-trailer", r.Trailer.Get("x-end"))
	w.Header().Set("x-route", r.Header.Get(rig.UpstreamHeader))
	if r.Header.Get("authorization") != "Bearer "+rig.VendorKey("east") {
		w.WriteHeader(http.StatusForbidden)
	}
}

func editedBodies(t *testing.T, p *rig.Proxy) {
	for _, size := range []int{10, 200_000, 5_000_000} {
		prompt := strings.Repeat("some words", size/10)
		for _, framing := range []string{"length", "chunked", "http2", "http2 without length", "http2 with trailers"} {
			r := teamCall("digest", "", chat("m", prompt, 16), strings.HasPrefix(framing, "http2"))
			r.Chunked = framing == "chunked" || framing == "http2 without length"
			if framing == "http2 with trailers" {
				r.Trailer, r.Chunked = rig.Header{"x-end": "1"}, true
			}
			t.Run(fmt.Sprint(size, " bytes, ", framing), func(t *testing.T) {
				want(t, p.Do(r), http.StatusOK, rig.Header{
					rig.UpstreamHeader: "east", "x-body": digestOf(chat("the-deployment", prompt, 16)), "x-trailer": r.Trailer["x-end"], "x-route": "",
				})
			})
		}
	}
}

// eventsWith is a stream of some 100 KB that names a response at both ends.
func eventsWith(id string) string {
	event := func(kind string) string {
		return fmt.Sprintf("event: %[1]s\ndata: {\"type\":%[1]q,\"response\":{\"id\":%[2]q,\"object\":\"response\"}}\n\n", kind, id)
	}
	const delta = "event: response.output_text.delta\ndata: {\"type\":\"response.output_text.delta\",\"delta\":\"some words\"}\n\n"
	return event("response.created") + strings.Repeat(delta, 1000) + event("response.completed")
}

// writeSplit flushes in the middle of each mark.
func writeSplit(w http.ResponseWriter, text, mark string) {
	for _, part := range strings.SplitAfter(text, mark[:len(mark)/2]) {
		_, _ = io.WriteString(w, part)
		flush(w)
	}
}

const storedID = "resp_0123456789abcdef"

func streamIDs(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("content-type", "text/event-stream")
	digestBody(w, r)
	writeSplit(w, eventsWith(storedID), storedID)
}

func taggedStreams(t *testing.T, p *rig.Proxy) {
	turn := func(model, previous string) string {
		return fmt.Sprintf(`{"input":"Hello","stream":true,"previous_response_id":%q,"model":%q}`, previous, model)
	}
	for _, http2 := range protocols {
		first := p.Do(teamCall("stream", "/v1/responses", `{"input":"Hello","stream":true,"model":"m"}`, http2))
		tagged := regexp.MustCompile(storedID + `-llmh[0-9a-f]{8}`).FindString(first.Body)
		wantBody(t, first, eventsWith(tagged))
		second := p.Do(teamCall("stream", "/v1/responses", turn("m", tagged), http2))
		want(t, second, http.StatusOK, rig.Header{"x-body": digestOf(turn("the-deployment", storedID))})
	}
}

func errorQuoting(key string) string {
	return `{"error":{"message":"Incorrect API key provided: ` + key + `.","type":"invalid_request_error","code":"invalid_api_key"}}`
}

func quoteKey(w http.ResponseWriter, r *http.Request) {
	key := strings.TrimPrefix(r.Header.Get("authorization"), "Bearer ")
	drain(r)
	w.Header().Set("content-type", "application/json")
	w.Header().Set("www-authenticate", "Bearer refused="+key)
	w.WriteHeader(http.StatusUnauthorized)
	writeSplit(w, errorQuoting(key+" or "+key), " or ")
}

func maskedKeys(t *testing.T, p *rig.Proxy) {
	key := rig.VendorKey("east")
	stars := strings.Repeat("*", len(key))
	for _, http2 := range protocols {
		got := p.Do(teamCall("quote", "", chat("m", "Hello", 16), http2))
		want(t, got, http.StatusUnauthorized, nil)
		wantBody(t, got, errorQuoting(stars+" or "+stars))
		if strings.Contains(fmt.Sprint(got.Header)+p.Log(), key) {
			t.Errorf("the vendor's key is in the headers or the log: %v", got.Header)
		}
	}
}
