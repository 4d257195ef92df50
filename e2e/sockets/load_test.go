package sockets

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/module"
)

const roomyLimit = `{"limits":[{"name":"roomy","tpm":1000000000,"concurrency":2000}]}`

type conn struct {
	*websocket.Conn
	t testing.TB
}

func dial(t testing.TB, url string) conn {
	t.Helper()
	c, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer dummy"}}}) //nolint:bodyclose // the library does
	if err != nil {
		t.Fatal(err)
	}
	c.SetReadLimit(1 << 20)
	t.Cleanup(func() { _ = c.CloseNow() })
	return conn{c, t}
}

func (c conn) send(message string) {
	c.t.Helper()
	if err := c.Write(c.t.Context(), websocket.MessageText, []byte(message)); err != nil {
		c.t.Fatal(err)
	}
}

func (c conn) read() []byte {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	_, message, err := c.Read(ctx)
	if err != nil {
		c.t.Fatal(err)
	}
	return message
}

// until reads up to an event of one of the types, and returns which.
func (c conn) until(types string) string {
	c.t.Helper()
	for {
		if kind := gjson.GetBytes(c.read(), "type").Str; strings.Contains(types, kind) {
			return kind
		}
	}
}

// serving accepts each socket, and leaves it to talk.
func serving(talk func(read func() ([]byte, bool), send func(string))) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = c.CloseNow() }()
		c.SetReadLimit(1 << 20)
		talk(func() ([]byte, bool) {
			_, message, err := c.Read(context.Background())
			return message, err == nil
		}, func(event string) { _ = c.Write(context.Background(), websocket.MessageText, []byte(event)) })
	}
}

func TestSixteenInterleavedResponsesAreEachChargedOnce(t *testing.T) {
	const lanes = 16
	each(t, func(t *testing.T, target rig.Target) {
		m := &mock{}
		p := rig.Start(t, rig.Setup{Target: target, Config: roomyLimit, Upgrades: true, Upstream: serving(func(read func() ([]byte, bool), send func(string)) {
			var responses [lanes][]string
			for i := range responses {
				message, _ := read()
				responses[i] = m.respond(gjson.GetBytes(message, "stream_id").Str, "response.completed")
			}
			for step := range responses[0] {
				for _, i := range rand.Perm(lanes) {
					send(responses[i][step])
				}
			}
			read()
		})})
		x, c := trial{p, t, "model-" + p.Name}, dial(t, p.URL+"/v1/responses")
		for i := range lanes {
			c.send(fmt.Sprintf(`{"type":"response.create","stream_id":"lane-%d","model":%q,"input":"Hello"}`, i, x.model))
		}
		for range lanes {
			c.until("response.completed")
		}
		x.wantCounted(lanes)
		if calls := p.Metric("llmlimit_calls_total", x.model); calls != lanes {
			t.Errorf("%d calls were counted", calls)
		}
	})
}

// The turn is larger than Envoy's buffer, on a route that keeps requests for its retries.
func TestALargeTurnIsHeldAndArrivesOnce(t *testing.T) {
	each(t, func(t *testing.T, target rig.Target) {
		m := &mock{}
		p := rig.Start(t, rig.Setup{
			Target: target, Upstream: m, Upgrades: true, BufferLimit: 32 << 10, RetryOn: "connect-failure",
			Config: `{"limits":[{"name":"l","match":{"model":"m"},"rpm":30,"burst":{"rpm":1},"max_wait":"10s"},{"name":"none","match":{"model":"small"},"otpm":20}]}`,
		})
		c, began := dial(t, p.URL+"/v1/responses"), time.Now()
		var got []string
		for _, model := range []string{"small", "small", "m", "m", "m"} {
			c.send(fmt.Sprintf(`{"type":"response.create","input":%q,"model":%q}`, strings.Repeat("word ", 100_000), model))
			got = append(got, c.until("response.completed error"))
		}
		if fmt.Sprint(got) != "[response.completed error response.completed response.completed response.completed]" || m.responses.Load() != 4 || time.Since(began) < 4*time.Second {
			t.Errorf("got %v, from %d responses in %v", got, m.responses.Load(), time.Since(began))
		}
	})
}

// audioFrames returns a client's and a server's message with so much 24 kHz PCM.
func audioFrames(length time.Duration) (fromClient, fromServer string) {
	audio := strings.Repeat("AAAA", int(length.Milliseconds())*16)
	return `{"type":"input_audio_buffer.append","audio":"` + audio + `"}`,
		`{"type":"response.output_audio.delta","event_id":"event_1","response_id":"resp_1","item_id":"item_1","output_index":0,"content_index":0,"delta":"` + audio + `"}`
}

func answeringAudio(length time.Duration) http.Handler {
	_, answer := audioFrames(length)
	return serving(func(read func() ([]byte, bool), send func(string)) {
		for _, open := read(); open; _, open = read() {
			send(answer)
		}
	})
}

// speak sends frames one at a time, each answered by one.
func (c conn) speak(frames int, length time.Duration) {
	frame, _ := audioFrames(length)
	for range frames {
		c.send(frame)
		c.read()
	}
}

func TestMemoryStaysFlat(t *testing.T) {
	const frame, mib = 200 * time.Millisecond, 1 << 20
	for _, target := range []rig.Target{targets[0], rig.Serve} {
		t.Run(target.String(), func(t *testing.T) {
			t.Setenv("GOGC", "10") // or serve's heap could double with no leak
			p := rig.Start(t, rig.Setup{Target: target, Config: roomyLimit, Upgrades: true, Upstream: answeringAudio(frame), Group: "memory"})
			url := p.URL + "/v1/realtime?model=voice"
			memory := func() float64 {
				bytes, err := p.Memory()
				if err != nil {
					t.Fatal(err)
				}
				return float64(bytes) / mib
			}
			long := dial(t, url)
			long.speak(int(10*time.Minute/frame), frame)
			before := memory()
			long.speak(int(time.Hour/frame), frame)
			afterAudio := memory()

			var rounds []float64
			for range 4 {
				var open []conn
				for range 1000 {
					open = append(open, dial(t, url))
					open[len(open)-1].speak(1, frame)
				}
				rounds = append(rounds, memory())
				for _, c := range open {
					_ = c.CloseNow()
				}
				rig.Await(func() bool { return p.Metric("llmlimit_calls_total", "voice") >= 1000*len(rounds) })
			}
			t.Logf("%.0f MiB, after an hour of audio %.0f, and with 1,000 sockets open, four times over, %.0f", before, afterAudio, rounds)
			// The hour is 460 MB.
			if afterAudio > before+24 || rounds[3] > rounds[1]+24 {
				t.Error("it grows")
			}
		})
	}
}

// BenchmarkAudioFrame reports Envoy's CPU for a frame each way, beside that with a filter that does nothing.
func BenchmarkAudioFrame(b *testing.B) {
	wasm, err := module.Build(b.Context(), module.Options{Package: rig.Path("e2e", "bench", "empty")})
	file := filepath.Join(b.TempDir(), "empty.wasm")
	if err != nil || os.WriteFile(file, wasm, 0o600) != nil {
		b.Fatal("cannot build the empty filter: ", err)
	}
	for _, length := range []time.Duration{20 * time.Millisecond, 100 * time.Millisecond, 500 * time.Millisecond} {
		b.Run(length.String(), func(b *testing.B) {
			var envoys [2]*rig.Envoy
			var conns [2]conn
			for i, filters := range [][]rig.Object{{rig.Wasm(file, "empty", "", true)}, rig.Flag.Filters("llmlimit", nil)} {
				listener := rig.Listener{Name: "audio", Filters: filters, Upgrades: true}
				envoys[i], err = rig.Newest().Start(b.TempDir(), rig.Bootstrap(listener, rig.Cluster("audio", rig.StartUpstream(b, answeringAudio(length)), false)), 1)
				if err != nil {
					b.Fatal(err)
				}
				defer envoys[i].Stop()
				url, err := envoys[i].URL("audio")
				if err != nil {
					b.Fatal(err)
				}
				conns[i] = dial(b, url+"/v1/realtime?model=voice")
				conns[i].speak(2000, length)
			}
			const frames = 200
			var spent [2]time.Duration
			for b.Loop() {
				for i, envoy := range envoys {
					before, _ := envoy.CPU()
					conns[i].speak(frames, length)
					after, _ := envoy.CPU()
					spent[i] += after - before
				}
			}
			b.ReportMetric(float64(spent[0].Microseconds())/float64(2*frames*b.N), "empty-µs/frame")
			b.ReportMetric(float64(spent[1])/float64(spent[0]), "x-empty")
		})
	}
}
