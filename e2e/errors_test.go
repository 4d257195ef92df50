package e2e

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/provider"
)

const smallBuffer = 32 << 10 // Envoy Gateway's default

func TestUnreadableErrorFallsBackToHeaders(t *testing.T) {
	refusal := func(body, encoding string) canned {
		header := rig.Header{"retry-after": "3"}
		if encoding != "" {
			header["content-encoding"] = encoding
		}
		return canned{http.StatusTooManyRequests, header, body}
	}
	huge := `{"error":{"message":"` + strings.Repeat("e", 3<<20) + `"}}`
	sized := refusal(huge, "")
	sized.header["content-length"] = fmt.Sprint(len(huge))
	upstream := script{
		"empty":           refusal("", ""),
		"binary":          refusal("\x00\xff\xfe{[\"\\", ""),
		"html":            refusal("<html><body><h1>429</h1></body></html>", ""),
		"truncated":       refusal(quotaBody[:30], ""),
		"deep":            refusal(strings.Repeat("[", 30000), ""),
		"huge":            sized,
		"huge in chunks":  refusal(huge, ""),
		"not gzip":        refusal("plain text", "gzip"),
		"truncated gzip":  refusal(rig.Compress("gzip", quotaBody)[:25], "gzip"),
		"gzip bomb":       refusal(rig.Compress("gzip", strings.Repeat(" ", 16<<20)), "gzip"),
		"unread encoding": refusal("\x1b\x03\x00\xf8", "br"),
	}
	each(t, everywhere, func(t *testing.T, target rig.Target) {
		p := rig.Start(t, rig.Setup{Target: target, Upstream: upstream, BufferLimit: smallBuffer})
		for name, sent := range upstream {
			for _, http2 := range protocols {
				t.Run(fmt.Sprintf("%s http2=%t", name, http2), func(t *testing.T) {
					request := scripted(name, http2)
					request.Header["accept-encoding"] = "gzip"
					got := p.Do(request)
					want(t, got, http.StatusTooManyRequests, rig.Header{headerClass: "throttle", headerSource: "upstream", headerRetry: "true"})
					wantBody(t, got, sent.(canned).body)
					if wait := number(t, got, headerWait); wait < 3000 || wait > 3250 {
						t.Errorf("the wait is %d ms, want 3000", wait)
					}
				})
			}
		}
	})
}

// The upstream finishes its body only once the client has the headers, so a filter that waits for ever hangs.
func TestSlowErrorIsReleasedWhole(t *testing.T) {
	each(t, everywhere, func(t *testing.T, target rig.Target) {
		finish := make(chan struct{}, 1)
		p := rig.Start(t, rig.Setup{Target: target, Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			drain(r)
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = io.WriteString(w, quotaBody[:20])
			flush(w)
			select {
			case <-finish:
				_, _ = io.WriteString(w, quotaBody[20:])
			case <-time.After(30 * time.Second):
			}
		})})
		for _, http2 := range protocols {
			request := scripted("", http2)
			response, err := p.Open(t.Context(), request, strings.NewReader(request.Body))
			if err != nil {
				t.Fatal(err)
			}
			finish <- struct{}{}
			got := rig.Read(response)
			want(t, got, http.StatusTooManyRequests, rig.Header{headerClass: "throttle"})
			wantBody(t, got, quotaBody)
		}
	})
}

func TestErrorCutOffByTheUpstreamDoesNotLookWhole(t *testing.T) {
	upstream := script{"next": unlimited(), "cut": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		drain(r)
		w.WriteHeader(http.StatusTooManyRequests)
		_, _ = io.WriteString(w, quotaBody[:20])
		flush(w)
		panic(http.ErrAbortHandler)
	})}
	each(t, everywhere, func(t *testing.T, target rig.Target) {
		p := rig.Start(t, rig.Setup{Target: target, Upstream: upstream})
		for _, http2 := range protocols {
			got := p.Send(t.Context(), scripted("cut", http2))
			if errors.Is(got.Err, context.DeadlineExceeded) || got.Err == nil && got.Status < 500 {
				t.Errorf("got status %d and %v, want a reset or the proxy's own 5xx", got.Status, got.Err)
			}
			wantOK(t, p.Do(scripted("next", http2)))
		}
	})
}

func TestErrorInAnyFramingIsRead(t *testing.T) {
	upstream := script{"trailers": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		drain(r)
		w.Header().Set("trailer", "x-last")
		w.WriteHeader(http.StatusTooManyRequests)
		_, _ = io.WriteString(w, quotaBody)
		w.Header().Set("x-last", "yes")
	}), "bytes": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		drain(r)
		w.WriteHeader(http.StatusTooManyRequests)
		for i := range len(quotaBody) {
			_, _ = io.WriteString(w, quotaBody[i:i+1])
			flush(w)
		}
	})}
	bodies := map[string]string{"trailers": quotaBody, "bytes": quotaBody}
	for _, encoding := range []string{"gzip", "deflate"} {
		bodies[encoding] = rig.Compress(encoding, quotaBody)
		upstream[encoding] = canned{http.StatusTooManyRequests, rig.Header{"content-encoding": encoding}, bodies[encoding]}
	}
	each(t, exact, func(t *testing.T, target rig.Target) {
		for _, http2 := range protocols {
			p := rig.Start(t, rig.Setup{Target: target, Upstream: upstream, UpstreamHTTP2: http2})
			for name, body := range bodies {
				t.Run(fmt.Sprintf("%s http2=%t", name, http2), func(t *testing.T) {
					request := scripted(name, http2)
					request.Header["accept-encoding"] = "gzip, deflate"
					got := p.Do(request)
					want(t, got, http.StatusTooManyRequests, rig.Header{
						headerClass: "quota", headerRetry: "false", "content-encoding": map[string]string{"gzip": "gzip", "deflate": "deflate"}[name],
					})
					wantBody(t, got, body)
				})
			}
		}
	})
}

func TestUnreadableEncodingsAreNotOffered(t *testing.T) {
	each(t, envoys, func(t *testing.T, target rig.Target) {
		p := rig.Start(t, rig.Setup{Target: target, Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			drain(r)
			_, _ = io.WriteString(w, strings.ReplaceAll(r.Header.Get("accept-encoding"), " ", ""))
		})})
		request := hello("sk-a")
		request.Header = rig.Header{"accept-encoding": "gzip, deflate, br, zstd"}
		wantBody(t, p.Do(request), "gzip,deflate")

		request.Key, request.Host, request.Path = "", "bedrock-runtime.us-east-1.amazonaws.com", "/model/m/converse"
		request.Header["authorization"] = "AWS4-HMAC-SHA256 Credential=AKIAEXAMPLE/20270101/us-east-1/bedrock/aws4_request, SignedHeaders=accept-encoding;host, Signature=00"
		wantBody(t, p.Do(request), "gzip,deflate,br,zstd") // a signed request must not change
	})
}

func TestErrorsAreRewrittenIntoOneEnvelope(t *testing.T) {
	calls := []struct {
		host, path, class, message string
		status                     int
	}{
		{"api.anthropic.com", "/v1/messages", "overload", "Overloaded", 529},
		{"generativelanguage.googleapis.com", "/v1beta/models/simulate-quota:generateContent", "quota", "prepayment credits are depleted", 429},
		{"bedrock-runtime.us-east-1.amazonaws.com", "/model/simulate-throttle/converse", "throttle", "Too many tokens", 429},
	}
	each(t, exact, func(t *testing.T, target rig.Target) {
		p := rig.Start(t, rig.Setup{Target: target, Config: `{"errors":"openai"}`, Upstream: provider.New(provider.Config{Gzip: true})})
		for _, c := range calls {
			for _, encoding := range []string{"identity", "gzip"} {
				got := p.Do(rig.Request{
					Host: c.host, Path: c.path, Key: "sk-" + encoding + c.class,
					Header: rig.Header{"accept-encoding": encoding}, Body: chat("simulate-"+c.class, "Hello", 16),
				})
				want(t, got, c.status, rig.Header{headerClass: c.class, "content-type": "application/json"})
				var body struct {
					Error struct{ Message, Type string }
				}
				decoded := decode(t, got)
				var members map[string]any
				if err := errors.Join(json.Unmarshal(decoded, &body), json.Unmarshal(decoded, &members)); err != nil ||
					len(members) != 1 || body.Error.Type == "" || !strings.Contains(body.Error.Message, c.message) {
					t.Errorf("%s with %s: the body is %s (%v), want OpenAI's envelope around %q", c.host, encoding, decoded, err, c.message)
				}
			}
		}
	})
}

// decode returns a reply's body without its content encoding.
func decode(t *testing.T, got rig.Reply) []byte {
	t.Helper()
	if got.Header.Get("content-encoding") != "gzip" {
		return []byte(got.Body)
	}
	reader, err := gzip.NewReader(strings.NewReader(got.Body))
	if err != nil {
		t.Fatal(err)
	}
	body, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func TestOnlyTheRetriesOfASpentQuotaAreAnsweredLocally(t *testing.T) {
	t.Parallel()
	for _, target := range everywhere {
		t.Run(target.String(), func(t *testing.T) {
			upstream := unlimited()
			upstream.SpendQuota(0)
			p := rig.Start(t, rig.Setup{Target: target, Upstream: upstream})
			try := func(count string) rig.Request {
				r := hello("sk-spent")
				r.Header = rig.Header{"user-agent": "OpenAI/Python 3.77.0", "x-stainless-retry-count": count}
				return r
			}
			for range 2 {
				want(t, p.Do(try("0")), http.StatusTooManyRequests, rig.Header{headerSource: "upstream"})
			}
			want(t, p.Do(try("1")), http.StatusTooManyRequests, rig.Header{headerSource: "local", headerClass: "quota", headerRetry: "false"})
			upstream.TopUp()
			wantOK(t, p.Do(try("0")))
		})
	}
}
