package host_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// Each side waits for the other's last word, so any buffering would hang.
func TestProxyStreamsBothWaysAtOnce(t *testing.T) {
	for _, length := range []int64{-1, 9} {
		eachProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *served) {
			s := start(func(w http.ResponseWriter, r *http.Request) {
				_ = http.NewResponseController(w).EnableFullDuplex()
				flush(w, "")
				for word := make([]byte, 3); ; flush(w, strings.ToUpper(string(word))) {
					if _, err := io.ReadFull(r.Body, word); err != nil {
						return
					}
				}
			})
			body, say := io.Pipe()
			r := s.request(t.Context(), "", body)
			r.ContentLength = length
			response := s.send(t, r)
			for _, word := range []string{"one", "two"} {
				_, _ = io.WriteString(say, word)
				readExactly(t, response.Body, strings.ToUpper(word))
			}
			_, _ = io.WriteString(say, "end")
			_ = say.Close()
			equal(t, "the rest", readAll(t, response.Body), "END")
		})
	}
}

// flood is a long body that counts what is taken from it.
type flood struct{ taken atomic.Int64 }

const (
	floodSize = 96 << 20
	// socketRoom is more than the kernel and HTTP/2's windows hold on the way.
	socketRoom = floodSize / 2
)

func (f *flood) Read(p []byte) (int, error) {
	n := min(int64(len(p)), floodSize-f.taken.Load())
	f.taken.Add(n)
	if n == 0 {
		return 0, io.EOF
	}
	return int(n), nil
}

func (f *flood) awaitStall(t *testing.T) {
	t.Helper()
	for last := int64(0); last == 0 || last != f.taken.Load(); time.Sleep(100 * time.Millisecond) {
		last = f.taken.Load()
	}
	if taken := f.taken.Load(); taken > socketRoom {
		t.Errorf("%d bytes were taken while nobody was reading", taken)
	}
}

func TestProxyPushesBack(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *served) {
		var up, down flood
		s := start(func(w http.ResponseWriter, r *http.Request) {
			up.awaitStall(t)
			n, _ := io.Copy(io.Discard, r.Body)
			equal(t, "bytes up", n, floodSize)
			_, _ = io.Copy(w, &down)
		})
		response := s.send(t, s.request(t.Context(), "", &up))
		down.awaitStall(t)
		n, _ := io.Copy(io.Discard, response.Body)
		equal(t, "bytes down", n, floodSize)
	})
}

func TestProxyPushesBackForAPausedFilter(t *testing.T) {
	s := before(t, func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprint(w, n)
	})
	var up flood
	got := make(chan string)
	go func() {
		got <- readAll(t, s.send(t, s.request(t.Context(), "qh: wait 3600000, return 4; tick: resume q", &up)).Body)
	}()
	up.awaitStall(t)
	s.post(t, "qh: wait 1", "") // brings the tick forward
	equal(t, "bytes up", await(t, "the upload", got), fmt.Sprint(floodSize))
}

func TestProxyTellsTheUpstreamAndTheFilterOfADisconnect(t *testing.T) {
	for _, sent := range []string{"", "data: first"} {
		eachProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *served) {
			ctx, hangUp := context.WithCancel(t.Context())
			cancelled := make(chan struct{})
			s := start(func(w http.ResponseWriter, r *http.Request) {
				readAll(t, r.Body)
				if sent == "" {
					hangUp()
				} else {
					flush(w, sent)
				}
				<-r.Context().Done()
				close(cancelled)
			})
			if response, err := s.client.Do(s.request(ctx, "log: property response/code_details", strings.NewReader("ping"))); err == nil {
				readExactly(t, response.Body, sent)
				_ = response.Body.Close()
			}
			await(t, "the upstream to be cancelled", cancelled)
			s.awaitLog(t, "<downstream_remote_disconnect>")
		})
	}
}

func TestProxyDoesNotPassOffACutResponseAsWhole(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *served) {
		read := make(chan struct{})
		s := start(func(w http.ResponseWriter, _ *http.Request) {
			flush(w, "half")
			<-read
			panic(http.ErrAbortHandler)
		})
		response := s.send(t, s.request(t.Context(), "", nil))
		readExactly(t, response.Body, "half")
		close(read)
		if _, err := io.ReadAll(response.Body); err == nil {
			t.Error("the response ended cleanly")
		}
	})
}

func TestProxyLetsGoOfAnUploadWhenTheUpstreamDies(t *testing.T) {
	s := before(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
		_ = conn.Close()
	})
	_, from := s.raw(t, "POST / HTTP/1.1\r\nHost: proxy\r\nTransfer-Encoding: chunked\r\n\r\n")
	if _, err := io.ReadAll(readResponse(t, from).Body); err == nil {
		t.Error("the response ended cleanly")
	}
	equal(t, "goroutines left", leftGoroutines(), "")
}

func TestProxyDoesNotPassOffACutRequestAsWhole(t *testing.T) {
	began, failed := make(chan struct{}), make(chan error)
	s := before(t, func(_ http.ResponseWriter, r *http.Request) {
		close(began)
		_, err := io.ReadAll(r.Body)
		failed <- err
	})
	conn, from := s.raw(t, "POST / HTTP/1.1\r\nHost: proxy\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
	await(t, "the request", began)
	_, _ = io.WriteString(conn, "not a length\r\n")
	if await(t, "the upstream", failed) == nil {
		t.Error("the upstream saw a clean end")
	}
	equal(t, "the answer", readAll(t, from), "")
}

func TestProxyRefusalReachesAClientThatWritesFirst(t *testing.T) {
	s := before(t, func(http.ResponseWriter, *http.Request) { t.Error("the upstream was called") })
	const head = "POST / HTTP/1.1\r\nHost: proxy\r\nX-Script: qh: reply 429\r\nContent-Length: 30000000\r\n"
	_, from := s.raw(t, head+"\r\n"+strings.Repeat("x", 30_000_000))
	equal(t, "after all its body", readAll(t, readResponse(t, from).Body), "local")

	_, from = s.raw(t, head+"\r\nx")
	equal(t, "after some of its body", readAll(t, readResponse(t, from).Body), "local")
	equal(t, "before the connection is closed", readAll(t, from), "")
}

func TestProxyAnswersExpect(t *testing.T) {
	s := before(t, echo)
	conn, from := s.raw(t, "POST / HTTP/1.1\r\nHost: proxy\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n")
	equal(t, "first status", readResponse(t, from).StatusCode, 100)
	_, _ = io.WriteString(conn, "ping")
	equal(t, "body", readAll(t, readResponse(t, from).Body), "ping")
}

func TestProxyShutdown(t *testing.T) {
	for grace, finishes := range map[time.Duration]bool{longWait: true, time.Millisecond: false} {
		finish := make(chan struct{})
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			flush(w, "begun")
			select {
			case <-finish:
				flush(w, " and ended")
			case <-r.Context().Done():
			}
		}))
		t.Cleanup(upstream.Close)
		s := serve(t, host.ProxyConfig{Upstream: upstream.URL}, grace)
		response := s.send(t, s.request(t.Context(), "", nil))
		stopped := make(chan error, 1)
		go func() { stopped <- s.stop() }()
		if finishes {
			time.AfterFunc(50*time.Millisecond, func() { close(finish) })
		}
		body, err := io.ReadAll(response.Body)
		equal(t, "finished", err == nil && string(body) == "begun and ended", finishes)
		equal(t, "Serve", await(t, "Serve to return", stopped), nil)
	}
}
