package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// The first would refuse any call that it saw. The second sees calls, and holds what it can.
const (
	closedConfig  = `{"errors":"openai","limits":[{"name":"none","rpm":0}]}`
	holdingConfig = `{"stream_errors":"status","limits":[{"name":"roomy","tpm":100000000,"max_wait":"10s"}]}`
)

// converse sends each message only once the one before has come back, so a filter that holds one hangs.
func converse(t *testing.T, w io.Writer, r io.Reader) {
	t.Helper()
	for _, message := range []string{"\x00", quotaBody, noise(200_000), chat("gpt-4o", "Hello", 16)} {
		go func() { _, _ = io.WriteString(w, message) }()
		got := make([]byte, len(message))
		if _, err := io.ReadFull(r, got); err != nil || string(got) != message {
			t.Fatalf("a message of %d bytes came back as %.50q, with %v", len(message), got, err)
		}
	}
}

func TestWebSocketsPassUnharmed(t *testing.T) {
	upstream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, rw, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\nx-offered: %s\r\n\r\n", r.Header.Get("sec-websocket-extensions"))
		_, _ = io.Copy(conn, rw)
	})
	each(t, everywhere, func(t *testing.T, target rig.Target) {
		for config, paths := range map[string][]string{closedConfig: {"/chat/socket"}, holdingConfig: {"/v1/realtime?model=m", "/v1/responses", "/v1/chat/completions"}} {
			p := rig.Start(t, rig.Setup{Target: target, Config: config, Upstream: upstream, Upgrades: true, BufferLimit: smallBuffer})
			for _, path := range paths {
				header := rig.Header{"connection": "upgrade", "upgrade": "websocket", "sec-websocket-extensions": "permessage-deflate"}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				response, err := p.Open(ctx, rig.Request{Method: http.MethodGet, Path: path, Key: "sk-a", Header: header}, nil)
				if err != nil {
					t.Fatalf("%s: %v", path, err)
				}
				socket, upgraded := response.Body.(io.ReadWriteCloser)
				isRead := path == "/v1/responses" || strings.HasPrefix(path, "/v1/realtime")
				if !upgraded || (response.Header.Get("x-offered") == "") != isRead {
					t.Fatalf("%s: got %d %v", path, response.StatusCode, response.Header)
				}
				context.AfterFunc(ctx, func() { socket.Close() })
				converse(t, socket, socket)
			}
		}
	})
}

func TestAHandshakeMeetsTheLimits(t *testing.T) {
	each(t, everywhere, func(t *testing.T, target rig.Target) {
		p := rig.Start(t, rig.Setup{Target: target, Config: closedConfig, Upstream: unlimited(), Upgrades: true})
		wantLocal(t, p.Do(rig.Request{Method: http.MethodGet, Path: "/v1/responses", Key: "sk-a", Header: rig.Header{"connection": "upgrade", "upgrade": "websocket"}}))
	})
}

type flushing struct{ http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	defer flush(f.ResponseWriter)
	return f.ResponseWriter.Write(p)
}

func TestOtherGRPCPassesUnharmed(t *testing.T) {
	upstream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("content-type", "application/grpc")
		w.Header().Set("x-accepted", r.Header.Get("accept-encoding"))
		flush(w)
		_, _ = io.Copy(flushing{w}, r.Body)
		w.Header().Set(http.TrailerPrefix+"grpc-status", "8")
		w.Header().Set(http.TrailerPrefix+"grpc-message", "Quota exceeded")
	})
	each(t, everywhere, func(t *testing.T, target rig.Target) {
		p := rig.Start(t, rig.Setup{Target: target, Config: closedConfig, Upstream: upstream, UpstreamHTTP2: true, BufferLimit: smallBuffer})
		for _, url := range []string{
			"generativelanguage.googleapis.com/google.ai.generativelanguage.v1beta.ModelService/ListModels",
			"us-central1-aiplatform.googleapis.com/google.cloud.aiplatform.v1.PredictionService/StreamingPredict",
			"api.x.ai/xai_api.Files/UploadFile",
			"triton.internal/inference.GRPCInferenceService/Generate",
		} {
			authority, path, _ := strings.Cut(url, "/")
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			body, send := io.Pipe()
			context.AfterFunc(ctx, func() { send.Close() })
			response, err := p.Open(ctx, rig.Request{
				Host: authority, Path: "/" + path, Key: "sk-a", HTTP2: true, Chunked: true,
				Header: rig.Header{"content-type": "application/grpc+proto", "te": "trailers", "accept-encoding": "br"},
			}, body)
			if err != nil {
				t.Fatalf("%s: %v", url, err)
			}
			converse(t, send, response.Body)
			send.Close()
			got := rig.Read(response)
			want(t, got, http.StatusOK, rig.Header{headerClass: "", "x-accepted": "br"})
			if got.Err != nil || got.Trailer.Get("grpc-status") != "8" || got.Trailer.Get("grpc-message") != "Quota exceeded" {
				t.Errorf("%s ended with %v and %v", url, got.Trailer, got.Err)
			}
		}
	})
}
