package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

const wrongRequest = `{"type":"error","status":400,"error":{"type":"invalid_request_error","message":"Too long."}}`

func createdBy(model, id, lane string) string {
	return strings.Replace(created(id, lane), `"usage":null`, fmt.Sprintf(`"model":%q`, model), 1)
}

func TestAnErrorFreesItsTurn(t *testing.T) {
	for name, events := range map[string][]string{
		"after the start":     {created("r", "a"), strings.Replace(wrongRequest, "{", `{"stream_id":"a",`, 1)},
		"with no status":      {created("r", "a"), `{"type":"error","stream_id":"a","error":{"type":"server_error","message":"Oops."}}`},
		"that names no lane":  {wrongRequest},
		"that is never heard": {created("r", "a"), created("next", "a"), completed("next", "a", 1, 1)},
	} {
		h := start(t, limits(`{"name":"l","concurrency":1}`))
		s := dial(h, responsesSocket)
		say(h, s.Client, create("m", "a"))
		say(h, s.Server, events...)
		h.Advance(time.Minute)
		say(h, s.Client, create("m", "a"))
		same(t, "turns sent after an error "+name, len(s.Server.Messages), 2)
	}
}

func TestAnErrorAboutAnotherMessageMakesNoResponseFree(t *testing.T) {
	for name, c := range map[string]struct{ turns, events []string }{
		"before the start": {[]string{create("dear", "")}, []string{wrongRequest, createdBy("dear", "r", "")}},
		"after it":         {[]string{create("dear", "")}, []string{createdBy("dear", "r", ""), wrongRequest, delta("")}},
		"with a cheap turn behind": {
			[]string{create("dear", ""), create("cheap", "")}, []string{wrongRequest, createdBy("dear-2026-01-31", "r", "")},
		},
	} {
		h := start(t, limits(roomyLimit))
		s := dial(h, responsesSocket)
		say(h, s.Client, append(c.turns, `{"type":"nonsense"}`)...)
		say(h, s.Server, append(c.events, completed("r", "", 100_000, 0))...)
		same(t, name, tokensOf(h, "dear")/100, 1000)
	}
}

func TestAnErrorAndItsFailedResponseAreOneRefusal(t *testing.T) {
	h := start(t, host.Config{})
	s := dial(h, responsesSocket)
	say(h, s.Client, create("m", ""))
	say(h, s.Server, created("r", ""), `{"type":"error","error":`+socketThrottle+`}`, `{"type":"response.failed","response":{"id":"r","error":`+socketThrottle+`}}`)
	same(t, "refusals", h.Metric("llmlimit_refusals_total"), 1)
}

func TestATurnDoesNotTakeAnotherTurnsModel(t *testing.T) {
	h := start(t, limits(roomyLimit))
	s := dial(h, responsesSocket)
	say(h, s.Client, create("dear", "a"), create("cheap", "b"))
	say(h, s.Server, created("1", "a"), created("2", "b"), completed("2", "b", 1, 1), completed("1", "a", 1, 1))
	say(h, s.Server, createdBy("dear", "3", "a"), completed("3", "a", 1000, 0))
	same(t, "a response that follows unasked", tokensOf(h, "dear"), 1002)
	answerEach(s, 1000, 0)
	say(h, s.Client, `{"type":"response.create","prompt":{"id":"p"}}`)
	same(t, "after a stored prompt", tokensOf(h, "cheap"), 2)
}

func TestAnEchoedCloseFrameIsNoRefusal(t *testing.T) {
	for url, turns := range map[string][]string{responsesSocket: {create("m", "")}, liveSocket: {liveSetup, liveTurn}} {
		h := start(t, limits(roomyLimit))
		s := dial(h, url)
		say(h, s.Client, turns...)
		const reason = "You exceeded your current quota."
		s.Client.Close(1011, reason)
		s.Wait()
		same(t, url+": the echo", s.Client.CloseReason, reason)
		same(t, url+": refusals", h.Metric("llmlimit_refusals_total"), 0)
		same(t, url+": charged", used(h) > 0, true)
	}
}

func TestAQueuedResponseIsNotCut(t *testing.T) {
	h := start(t, host.Config{Plugin: smallBudget})
	s := dial(h, responsesSocket)
	small := func(lane string) string { return strings.Replace(create("m", lane), "{", `{"max_output_tokens":5,`, 1) }
	for _, lane := range []string{"a", "b", "b"} {
		say(h, s.Client, small(lane))
	}
	say(h, s.Server, created("1", "a"), created("2", "b"), completed("1", "a", 2000, 1))
	h.Advance(40 * time.Second)
	say(h, s.Client, small("c"))
	say(h, s.Server, completed("2", "b", 1, 1), created("3", "b"), completed("3", "b", 1, 1))
	same(t, "the last response", lastSeen(s.Client, "response.id"), "3")
	same(t, "the close code", s.Client.CloseCode, 1008)
}

func TestPacingLearnsFromResponsesThatSpeechStarts(t *testing.T) {
	h := start(t, host.Config{})
	s := dial(h, realtimeSocket)
	for i := range 4 {
		id := fmt.Sprint("r", i)
		say(h, s.Server, created(id, ""), `{"type":"rate_limits.updated","rate_limits":[{"name":"requests","limit":15,"remaining":0,"reset_seconds":60}]}`,
			`{"type":"response.done","response":{"id":"`+id+`","status_details":{"error":`+socketThrottle+`}}}`)
	}
	say(h, dial(h, realtimeSocket).Client, `{"type":"response.create"}`)
	same(t, "waiting", h.Metric("llmlimit_queue_depth"), 1)
}
