package filter_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/wire"
)

const roomyLimit = `{"name":"l","tpd":1000000000,"rpd":1000000}`

func TestEachTurnIsACall(t *testing.T) {
	inEachInstall(t, limits(roomyLimit), func(t *testing.T, h *host.Host, _ host.Install) {
		for model, c := range map[string]struct{ url, first, turn string }{
			"m":           {responsesSocket, `{"type":"other"}`, create("m", "")},
			"voice":       {realtimeSocket, audioAppend, `{"type":"response.create","response":{"max_output_tokens":"inf"}}`},
			"gemini-live": {liveSocket, liveSetup, liveTurn},
		} {
			tokens, requests := used(h), h.Metric("llmlimit_used_total", "meter=requests")
			s := dial(h, c.url)
			answerEach(s, 1000, 50)
			say(h, s.Client, c.first)
			for range 3 {
				say(h, s.Client, c.turn)
			}
			same(t, model+": tokens while the socket is open", tokensOf(h, model), 3150)
			s.Client.Close(1000, "")
			same(t, model+": error", s.Wait().Err, nil)
			same(t, model+": charged tokens", used(h)-tokens, 3150)
			same(t, model+": charged requests", h.Metric("llmlimit_used_total", "meter=requests")-requests, 3)
			same(t, model+": calls", callsOf(h, model, "ok"), 3)
			same(t, model+": the access log", s.FilterState("llmlimit_tokens"), "3150")
		}
		same(t, "uncounted", h.Metric("llmlimit_uncounted_total")+h.Metric("llmlimit_unreadable_total"), 0)
	})
}

func TestInterleavedResponsesAreEachChargedOnce(t *testing.T) {
	for seed := range uint64(20) {
		h, random := start(t, limits(roomyLimit)), rand.New(rand.NewPCG(seed, 0))
		s, want := dial(h, responsesSocket), 0
		var scripts [][]string
		for i := range 16 {
			id, lane := fmt.Sprint("resp_", i), fmt.Sprint("läne", i)
			say(h, s.Client, strings.Replace(create(fmt.Sprint("m", i), lane), "ä", `\u00e4`, 1))
			end := completed(id, lane, 100*i+1, i+1)
			scripts, want = append(scripts, []string{created(id, lane), delta(lane), delta(lane), end, end}), want+101*i+2
		}
		for len(scripts) > 0 {
			i := random.IntN(len(scripts))
			s.Server.Send(scripts[i][0])
			if scripts[i] = scripts[i][1:]; len(scripts[i]) == 0 {
				scripts = slices.Delete(scripts, i, i+1)
			}
		}
		s.Client.Close(1000, "")
		s.Wait()
		same(t, "charged", used(h), want)
		same(t, "calls", h.Metric("llmlimit_calls_total"), 16)
		for i := range 16 {
			same(t, fmt.Sprint("tokens of model ", i), tokensOf(h, fmt.Sprint("m", i)), 101*i+2)
		}
	}
}

// fragmented sends a message in three frames, with a ping between them.
func fragmented(text string, masked bool) (all []byte) {
	third := len(text) / 3
	for i, part := range []string{text[:third], text[third : 2*third], text[2*third:]} {
		frame := wire.AppendFrame(nil, wire.OpText, []byte(part), masked)
		frame[0] = [...]byte{0x01, 0x00, 0x80}[i]
		all = append(all, frame...)
		if i == 0 {
			all = wire.AppendFrame(all, wire.OpPing, []byte("there?"), masked)
		}
	}
	return all
}

func TestFramesAreReadAtEverySplit(t *testing.T) {
	h := start(t, limits(roomyLimit+`,{"name":"none","match":{"model":"banned"},"otpm":1}`))
	asks, end := []string{create("m", "a"), `{"type":"response.create","model":"banned","max_output_tokens":1}`}, completed("r", "a", 900, 99)
	drain := dial(h, responsesSocket)
	answerEach(drain, 1, 100)
	say(h, drain.Client, asks[1])
	up := slices.Concat(fragmented(asks[0], true), fragmented(asks[1], true), frames(true, `{"type":"other"}`))
	down := slices.Concat(frames(false, created("r", "a")), fragmented(end, false))
	for cut := 1; cut < max(len(up), len(down)); cut++ {
		s, before := dial(h, responsesSocket), used(h)
		s.Client.IgnoresPings, s.Server.IgnoresPings = true, true // a pong would land inside a frame that is cut
		for _, side := range []struct {
			from  *host.SocketEnd
			bytes []byte
		}{{s.Client, up}, {s.Server, down}} {
			side.from.SendBytes(side.bytes[:cut%len(side.bytes)])
			side.from.SendBytes(side.bytes[cut%len(side.bytes):])
			h.Advance(time.Millisecond)
		}
		refusal := slices.IndexFunc(s.Client.Messages, func(text string) bool { return strings.Contains(text, `"status":429`) })
		if !slices.Equal(s.Server.Messages, []string{asks[0], `{"type":"other"}`}) || refusal < 0 || used(h)-before != 999 ||
			!slices.Equal(slices.Delete(s.Client.Messages, refusal, refusal+1), []string{created("r", "a"), end}) {
			t.Fatalf("cut at %d: charged %d; the server has %q, and the client %q", cut, used(h)-before, s.Server.Messages, s.Client.Messages)
		}
		s.Abort()
	}
}

func TestAPingOvertakesAMessageThatIsKept(t *testing.T) {
	h := start(t, host.Config{})
	s, up := dial(h, responsesSocket), fragmented(create("m", ""), true)
	s.Client.SendBytes(up[:len(up)-5])
	h.Advance(moment)
	same(t, "what the client has had", string(s.Client.Bytes), "\x8a\x06there?")
}

func TestAudioIsNeverKept(t *testing.T) {
	h := start(t, limits(roomyLimit))
	audio := strings.Repeat("AAAA", 5000)
	for url, message := range map[string]string{
		realtimeSocket: audioAppend, realtimeSocket + "&": `{"audio":"` + audio + `","type":"input_audio_buffer.append"}`,
		liveSocket: `{"realtime_input":{"audio":{"data":"` + audio + `"}}}`,
	} {
		s, up := dial(h, url), frames(true, message)
		s.Client.SendBytes(up[:100])
		h.Advance(0)
		same(t, url+": bytes passed", len(s.Server.Bytes), 100)
		s.Client.SendBytes(up[100:])
		s.Abort()
	}
	h.Advance(moment)
	same(t, "charged", used(h), 0)
}

func TestWhatStartsUnaskedIsCharged(t *testing.T) {
	h := start(t, limits(roomyLimit+`,{"name":"a","meters":[{"unit":"audio-seconds","limit":100000,"window":"1h"}]}`))
	s := dial(h, realtimeSocket)
	say(h, s.Server,
		`{"type":"session.updated","session":{"model":"voice-2026","audio":{"input":{"transcription":{"model":"scribe"}}}}}`,
		`{"type":"conversation.item.input_audio_transcription.completed","usage":{"type":"tokens","input_tokens":17,"output_tokens":9,"total_tokens":26}}`,
		`{"type":"conversation.item.input_audio_transcription.completed","usage":{"type":"duration","seconds":3.5}}`,
		created("r", ""),
		`{"type":"response.done","response":{"id":"r","usage":{"total_tokens":253,"input_tokens":132,"output_tokens":121,`+
			`"input_token_details":{"audio_tokens":13,"cached_tokens":64,"cached_tokens_details":{"text_tokens":64}}}}}`)
	same(t, "the voice model's tokens", tokensOf(h, "voice"), 253)
	same(t, "of those, cached", h.Metric("llmlimit_tokens_total", "kind=cache_read"), 64)
	same(t, "the transcriber's tokens", tokensOf(h, "scribe"), 26)
	same(t, "seconds", h.Metric("llmlimit_used_total", "meter=audio-seconds"), 4)

	s = dial(h, liveSocket)
	say(h, s.Client, liveSetup)
	late := `{"usageMetadata":{"promptTokenCount":200,"responseTokenCount":20,"totalTokenCount":220}}`
	say(h, s.Server, `{"setupComplete":{}}`, liveOutput, liveEnd(100, 10), liveOutput, `{"serverContent":{"turnComplete":true}}`, late,
		liveOutput, strings.ReplaceAll(late, "20", "10"), late, `{"toolCall":{"functionCalls":[{"name":"f"}]}}`, `{"serverContent":{"turnComplete":true}}`)
	same(t, "Gemini's tokens", tokensOf(h, "gemini-live"), 550)
	same(t, "Gemini's calls", callsOf(h, "gemini-live", "ok"), 3)
}

func TestADroppedSocketFreesWhatItReserved(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","match":{"model":"m"},"tpd":10000,"concurrency":3}`), func(t *testing.T, h *host.Host, _ host.Install) {
		big := strings.Replace(create("m", ""), "{", `{"max_output_tokens":3000,`, 1)
		for range 4 {
			s := dial(h, responsesSocket)
			say(h, s.Client, big, big, big)
			say(h, s.Server, created("r", ""), delta(""))
			same(t, "turns sent", len(s.Server.Messages), 3)
			s.Abort()
		}
		h.Advance(moment)
		if got := used(h); got < 16 || got > 100 {
			t.Errorf("charged %d, want the few tokens that were seen", got)
		}
	})
}

func TestWhatCannotBeReadPassesAndIsEstimated(t *testing.T) {
	noise := make([]byte, 40_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, build := range map[string]func(masked bool) []byte{
		"compressed": func(masked bool) []byte {
			frame := wire.AppendFrame(nil, wire.OpText, noise, masked)
			frame[0] |= 0x40
			return frame
		},
		"not JSON":            func(masked bool) []byte { return wire.AppendFrame(nil, wire.OpBinary, noise, masked) },
		"an unknown opcode":   func(bool) []byte { return append([]byte{0x83, 0x7e, 0xff, 0xff}, noise...) },
		"a lone continuation": func(bool) []byte { return append([]byte{0x80, 0x7f}, noise...) },
	} {
		for _, url := range []string{responsesSocket, realtimeSocket} {
			for _, fromClient := range []bool{true, false} {
				h := start(t, limits(roomyLimit))
				s, sent := dial(h, url), build(fromClient)
				from, to := s.Client, s.Server
				if !fromClient {
					from, to = to, from
				}
				for piece := range slices.Chunk(sent, 7000) {
					from.SendBytes(piece)
				}
				h.Advance(0)
				what := fmt.Sprintf("%s on %s, from the client: %v", name, url, fromClient)
				same(t, what+": passed unchanged", bytes.Equal(to.Bytes, sent), true)
				s.Abort()
				h.Advance(moment)
				same(t, what+": metric", h.Metric("llmlimit_unreadable_total", "kind=websocket"), 1)
				if got := used(h); got < 50 || got > len(noise)+100 {
					t.Errorf("%s: charged %d", what, got)
				}
			}
		}
	}
}

func TestAGiantMessagePassesWhole(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"limits":[` + roomyLimit + `]}`, BufferLimit: 32 << 10})
	s, text := dial(h, responsesSocket), strings.Repeat("word ", 2<<20)
	say(h, s.Client, `{"input":"`+text+`","type":"response.create","model":"m"}`)
	say(h, s.Server, `{"type":"response.completed","response":{"output":"`+text+`","usage":{"input_tokens":5,"output_tokens":6}}}`)
	same(t, "the request", len(lastSeen(s.Server, "input")), len(text))
	same(t, "the response", len(lastSeen(s.Client, "response.output")), len(text))
	same(t, "charged", used(h), 11)
}

func TestSocketsLeaveMemoryFlat(t *testing.T) {
	h := start(t, limits(roomyLimit+`,{"name":"slots","concurrency":1000}`))
	var settled int
	for round := range 12 {
		var open []*host.Socket
		for range 1000 {
			s := h.Dial(host.Request{URL: realtimeSocket}, nil)
			answerEach(s, 1, 1)
			s.Client.Send(audioAppend)
			s.Client.Send(`{"type":"response.create"}`)
			s.Client.SendBytes(frames(true, create("m", ""))[:30])
			open = append(open, s)
		}
		h.Advance(moment)
		for _, s := range open {
			s.Abort()
		}
		h.Advance(moment)
		if round == 3 {
			settled = h.Memory()
		}
	}
	same(t, "responses", callsOf(h, "voice", "ok"), 12_000)
	expectWithin(t, h, min(settled+12<<20, 48<<20), "12 rounds") // a collection can fall anywhere in a round
}
