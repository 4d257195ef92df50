package filter_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func TestATurnIsRefusedAsItsProviderWould(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","per":["key","host","header:x-case"],"tpm":6000}`), func(t *testing.T, h *host.Host, _ host.Install) {
		s := dial(h, responsesSocket, "user-agent", codexAgent)
		answerEach(s, 7000, 0)
		say(h, s.Client, create("m", "a"))
		say(h, s.Client, create("m", "a"))
		for path, want := range map[string]string{"type": "error", "status": "429", "stream_id": "a", "error.code": "rate_limit_exceeded", "headers.x-llmlimit-reason": "l:tpm"} {
			same(t, path, lastSeen(s.Client, path), want)
		}
		wait, _ := strconv.Atoi(lastSeen(s.Client, "headers.retry-after"))
		near(t, "the wait", time.Duration(wait)*time.Second, 15*time.Second, time.Second) // 1,000 of debt, and 512 for the output
		same(t, "a new socket meanwhile", dial(h, responsesSocket).Status, 429)
		h.Advance(time.Duration(wait) * time.Second)
		say(h, s.Client, create("m", "a"))
		same(t, "after the wait", lastSeen(s.Client, "type"), "response.completed")
		same(t, "turns sent", len(s.Server.Messages), 2)

		s = dial(h, realtimeSocket, "x-case", "voice")
		answerEach(s, 7000, 0)
		for range 2 {
			say(h, s.Client, `{"type":"response.create","response":{"metadata":{"mine":"7"}}}`)
		}
		for path, want := range map[string]string{
			"type": "response.done", "response.status": "failed", "response.status_details.error.code": "rate_limit_exceeded", "response.metadata.mine": "7",
		} {
			same(t, path, lastSeen(s.Client, path), want)
		}
		same(t, "Realtime is open", !s.Done && s.Client.CloseCode == 0, true)

		s = dial(h, liveSocket)
		answerEach(s, 7000, 0)
		say(h, s.Client, liveSetup, liveTurn)
		say(h, s.Client, liveTurn)
		same(t, "Gemini's close code", s.Client.CloseCode, 1011)
		if reason := s.Client.CloseReason; !strings.HasPrefix(reason, "RESOURCE_EXHAUSTED: Reached") || !strings.Contains(reason, "try again in 1") {
			t.Errorf("Gemini's reason is %q", reason)
		}
		same(t, "Gemini's connection", s.Wait().Err, nil)
		same(t, "the access log", s.FilterState("llmlimit_reason"), "l:tpm")
	})
}

const oneEachTenSeconds = `{"name":"l","match":{"model":"m"},"rpm":6,"burst":{"rpm":1},"max_wait":"60s"}`

func TestATurnIsHeld(t *testing.T) {
	inEachInstall(t, limits(oneEachTenSeconds), func(t *testing.T, h *host.Host, _ host.Install) {
		s := dial(h, responsesSocket)
		answerEach(s, 1, 1)
		say(h, s.Client, create("m", ""))
		say(h, s.Client, create("m", ""), create("m", "b"), create("other", "c"))
		h.Advance(9 * time.Second)
		same(t, "turns sent before the wait is over", len(s.Server.Messages), 1)
		h.Advance(time.Second)
		same(t, "turns sent", strings.Join(s.Server.Messages[1:], ""), create("m", "")+create("other", "c"))
		same(t, "refused behind the held one", callsOf(h, "m", "refused_local"), 1)
		same(t, "the client is told of that", strings.Count(strings.Join(s.Client.Messages, ""), `"status":429`), 1)

		say(h, s.Client, create("m", ""))
		same(t, "waiting", h.Metric("llmlimit_queue_depth"), 1)
		s.Abort()
		h.Advance(time.Minute)
		same(t, "waiting once the client has left", h.Metric("llmlimit_queue_depth"), 0)
		same(t, "turns sent in the end", len(s.Server.Messages), 3)
	})
}

func TestAudioEndsAHold(t *testing.T) {
	h := start(t, limits(strings.Replace(oneEachTenSeconds, `"m"`, `"voice"`, 1)))
	s, turn := dial(h, realtimeSocket), `{"type":"response.create"}`
	answerEach(s, 1, 1)
	say(h, s.Client, turn)
	say(h, s.Client, turn)
	same(t, "held", len(s.Server.Messages), 1)
	say(h, s.Client, audioAppend)
	same(t, "with audio behind it", len(s.Server.Messages), 3)
	say(h, s.Client, turn)
	same(t, "the next turn, on a socket with audio", lastSeen(s.Client, "response.status"), "failed")
}

func TestTheSocketsSlotCoversOneTurnAtATime(t *testing.T) {
	h := start(t, limits(`{"name":"l","concurrency":2}`))
	s := dial(h, responsesSocket)
	say(h, s.Client, create("m", "a"), create("m", "b"), create("m", "c"))
	same(t, "turns sent", len(s.Server.Messages), 2)
	say(h, s.Server, completed("1", "a", 1, 1))
	expect(t, h.Do(chat("k"), nil), 429)
	say(h, s.Server, completed("2", "b", 1, 1))
	_, passed := together(h, 3, chat("k"), slow(usage(1, 1), time.Second))
	same(t, "calls beside the idle socket", passed, 1)
}

func TestTheHandshakePaysForTheFirstTurn(t *testing.T) {
	h := start(t, limits(`{"name":"l","rpm":1}`))
	s := dial(h, responsesSocket)
	answerEach(s, 1, 0)
	for _, message := range []string{`{"type":"response.create","model":"m","generate":false}`, create("m", ""), create("m", "")} {
		say(h, s.Client, message)
	}
	same(t, "turns sent", len(s.Server.Messages), 2)
}

func TestAResponseUnderWayIsNeverCut(t *testing.T) {
	h := start(t, host.Config{Plugin: smallBudget})
	s := dial(h, responsesSocket)
	small := func(lane string) string { return strings.Replace(create("m", lane), "{", `{"max_output_tokens":5,`, 1) }
	say(h, s.Client, small("a"))
	say(h, s.Client, small("b"))
	say(h, s.Server, created("1", "a"), created("2", "b"), completed("1", "a", 2000, 1))
	h.Advance(10 * time.Second)
	say(h, s.Client, small("c"))
	same(t, "the refusal", lastSeen(s.Client, "error.code"), "insufficient_quota")
	h.Advance(5 * time.Minute)
	say(h, s.Server, delta("b"))
	same(t, "closed early", s.Done || s.Client.CloseCode != 0, false)
	say(h, s.Server, completed("2", "b", 1, 1))
	same(t, "the last message", lastSeen(s.Client, "response.id"), "2")
	same(t, "the close code", s.Client.CloseCode, 1008)
	same(t, "the reason names the budget", strings.Contains(s.Client.CloseReason, "budget/day"), true)
	same(t, "the connection", s.Wait().Err, nil)
}

func TestSpeechIsNoWayRoundALimit(t *testing.T) {
	for config, want := range map[string][2]int{`{"limits":[{"name":"l","tpm":1000}]}`: {2, 1013}, smallBudget: {2, 1008}} {
		h := start(t, host.Config{Plugin: config})
		s, responses := dial(h, realtimeSocket), 0
		for ; responses < 10 && s.Client.CloseCode == 0; responses++ {
			say(h, s.Client, audioAppend)
			id := strconv.Itoa(responses)
			say(h, s.Server, created(id, ""))
			h.Advance(5 * time.Second)
			say(h, s.Server, completed(id, "", 1500, 10))
		}
		same(t, "responses and the close code", [2]int{responses, s.Client.CloseCode}, want)
		same(t, "the last response is whole", lastSeen(s.Client, "type"), "response.completed")
		same(t, "a new socket", dial(h, realtimeSocket).Status, 429)
	}
}

func TestARefusalThatCannotBeToldDropsTheConnection(t *testing.T) {
	h := start(t, limits(`{"name":"l","match":{"model":"m"},"concurrency":1,"max_wait":"2s"},{"name":"no","match":{"model":"banned"},"rpm":0}`))
	h.Start(post(chatURL, "k", prompt("m", 1, "")), slow(usage(1, 1), time.Hour))
	for name, message := range map[string]string{
		"after a hold": create("m", ""), "a server that ignores pings": create("banned", ""),
		"too large to keep": `{"input":"` + strings.Repeat("word ", 2<<20) + `","type":"response.create","model":"banned"}`,
	} {
		s := dial(h, responsesSocket)
		s.Server.IgnoresPings = true
		say(h, s.Client, message)
		h.Advance(5 * time.Second)
		same(t, name+": dropped", s.Done, true)
		same(t, name+": turns sent", len(s.Server.Messages), 0)
	}
}

func TestShadowChangesNoFrame(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"shadow":true,"limits":[{"name":"l","tpm":1000}]}`})
	s := dial(h, responsesSocket)
	answerEach(s, 5000, 1)
	for range 3 {
		say(h, s.Client, create("m", ""))
	}
	say(h, s.Server, created("r", ""), completed("r", "", 1, 1))
	same(t, "turns sent", len(s.Server.Messages), 3)
	same(t, "closed", s.Client.CloseCode, 0)
	same(t, "would refuse", h.Metric("llmlimit_refusals_total", "source=shadow"), 3)
}

const socketThrottle = `{"type":"rate_limit_error","code":"rate_limit_exceeded","message":"Rate limit reached. Please try again in 4s."}`

func TestRefusalsInsideASocketAreClassified(t *testing.T) {
	for name, c := range map[string]struct{ url, turn, event, class string }{
		"an error":          {responsesSocket, create("m", "a"), `{"type":"error","status":429,"stream_id":"a","error":` + socketThrottle + `}`, "throttle"},
		"a spent quota":     {responsesSocket, create("m", ""), `{"type":"error","status":429,` + quotaBody[1:], "quota"},
		"a failed one":      {responsesSocket, create("m", ""), `{"type":"response.failed","response":{"id":"r","error":{"code":"server_is_overloaded","message":"Busy"}}}`, "overload"},
		"in Realtime":       {realtimeSocket, `{"type":"response.create"}`, `{"type":"response.done","response":{"id":"r","status_details":{"error":` + socketThrottle + `}}}`, "throttle"},
		"about no turn":     {realtimeSocket, audioAppend, `{"type":"error",` + quotaBody[1:], "quota"},
		"a wrong request":   {responsesSocket, create("m", ""), `{"type":"error","status":400,"error":{"type":"invalid_request_error","message":"No such model."}}`, ""},
		"Gemini's throttle": {liveSocket, liveSetup, "Resource has been exhausted (e.g. check quota).", "throttle"},
		"Gemini's sessions": {liveSocket, liveTurn, "RESOURCE_EXHAUSTED: Maximum concurrent sessions exceeded.", "throttle"},
		"Gemini's overload": {liveSocket, liveTurn, "The service is currently unavailable.", "overload"},
		"Gemini's fault":    {liveSocket, liveTurn, "Internal error encountered.", ""},
	} {
		h := start(t, limits(roomyLimit))
		s := dial(h, c.url)
		say(h, s.Client, c.turn)
		if c.url == liveSocket {
			s.Server.Close(1011, c.event)
		}
		say(h, s.Server, c.event)
		s.Abort()
		h.Advance(moment)
		same(t, name, s.FilterState("llmlimit_class"), c.class)
		same(t, name+": counted", h.Metric("llmlimit_refusals_total", "source=upstream") == 1, c.class != "")
		same(t, name+": charged", used(h), 0)
	}
}

func TestCodexIsToldTheWaitThatAnErrorHasOnlyInItsMessage(t *testing.T) {
	h := start(t, host.Config{})
	s := dial(h, responsesSocket, "user-agent", codexAgent)
	say(h, s.Client, create("m", ""))
	say(h, s.Server, `{"type":"error","status":429,"headers":{"X-Request-Id":"7"},"error":`+socketThrottle+`}`)
	for path, want := range map[string]string{"headers.retry-after": "4", "headers.x-request-id": "7", "error": socketThrottle, "status": "429"} {
		same(t, path, lastSeen(s.Client, path), want)
	}
}

func TestASocketsFiguresAndRefusalsAreLearnedFrom(t *testing.T) {
	h := start(t, host.Config{})
	s := dial(h, realtimeSocket)
	say(h, s.Server, created("r", ""), `{"type":"rate_limits.updated","rate_limits":[{"name":"tokens","limit":40000,"remaining":10000,"reset_seconds":45}]}`, completed("r", "", 1, 1))
	same(t, "headroom", h.Metric("llmlimit_headroom_percent", "meter=tokens"), 25)

	s = dial(h, responsesSocket)
	s.Server.OnMessage = func(string) {
		s.Server.Send(`{"type":"error","status":429,"error":` + socketThrottle + `,"headers":{"x-ratelimit-limit-requests":"15","x-ratelimit-remaining-requests":"0","x-ratelimit-reset-requests":"60s"}}`)
	}
	for i := range 6 {
		say(h, s.Client, create("gpt-4o", "")+strings.Repeat(" ", i)) // or they would look like one call's retries
	}
	same(t, "turns sent before pacing holds the next", len(s.Server.Messages), 2)
	same(t, "waiting", h.Metric("llmlimit_queue_depth"), 1)
}

func TestNoTurnIsHeldBesideAResponse(t *testing.T) {
	h := start(t, limits(`{"name":"l","concurrency":1,"max_wait":"10s"}`))
	s := dial(h, responsesSocket)
	say(h, s.Client, create("m", "a"))
	say(h, s.Server, created("r", "a"))
	say(h, s.Client, create("m", "b"))
	same(t, "the second turn", lastSeen(s.Client, "status"), "429")
	h.Advance(time.Minute)
	say(h, s.Client, `{"type":"other"}`)
	same(t, "the client is still heard", lastSeen(s.Server, "type"), "other")
}

func TestIdleSocketsSaveUpNoRequests(t *testing.T) {
	h := start(t, limits(`{"name":"l","rpm":6}`))
	var open []*host.Socket
	for range 20 {
		open = append(open, dial(h, responsesSocket))
		h.Advance(10 * time.Second)
	}
	sent := 0
	for _, s := range open {
		say(h, s.Client, create("m", ""))
		sent += len(s.Server.Messages)
	}
	same(t, "turns sent", sent, 6)
}

func TestATranscriptEndsNoSocketThatIsWithinItsLimit(t *testing.T) {
	h := start(t, limits(`{"name":"l","tpm":5000}`))
	s := dial(h, realtimeSocket)
	say(h, s.Client, audioAppend, `{"type":"response.create","response":{"max_output_tokens":4096,"instructions":"`+strings.Repeat("word ", 600)+`"}}`)
	say(h, s.Server, created("r", ""), `{"type":"conversation.item.input_audio_transcription.completed","usage":{"type":"tokens","input_tokens":17,"output_tokens":9}}`, completed("r", "", 600, 50))
	same(t, "charged, and the close code", [2]int{used(h), s.Client.CloseCode}, [2]int{676, 0})
}

func TestABrowsersKeyIsItsOwn(t *testing.T) {
	h := start(t, limits(`{"name":"l","per":["key"],"rpm":1}`))
	expect(t, h.Do(chat("spent"), nil), 200)
	for key, want := range map[string]int{"spent": 429, "one": 101, "two": 101} {
		s := h.Dial(host.Request{URL: realtimeSocket, Headers: pairs("sec-websocket-protocol", "realtime, openai-insecure-api-key."+key+", openai-project.p")}, nil)
		h.Advance(moment)
		same(t, key, s.Status, want)
	}
}

func TestNoSpellingHidesUsage(t *testing.T) {
	h := start(t, limits(roomyLimit))
	s := dial(h, responsesSocket+"?x-amz-signature=1", "sec-websocket-extensions", "permessage-deflate")
	same(t, "the offer of compression", s.Upstream[0].Headers.Get("sec-websocket-extensions"), "")

	r := xaiChat("m", 1)
	r.Headers = append(pairs("content-type", "application/grpc;charset=utf-8"), slices.DeleteFunc(r.Headers, func(h [2]string) bool { return h[0] == "content-type" })...)
	h.Do(r, always(xaiAnswer(100_000, 5000)))
	same(t, "gRPC with a parameter in its type", used(h), 105_000)
}
