package traffic

import (
	"fmt"
	"slices"
	"strings"
)

// Session is one WebSocket, on which a client asks for responses one after another.
type Session struct {
	Number     int
	Key, Model string
	// Realtime picks that API in place of Responses.
	Realtime bool
	Turns    []Turn
	// Ending is that of the last turn: Whole, LeavesInAnswer or ResetInAnswer.
	Ending Ending
}

// Turn is what the client sends for one response, and the events that it gets.
type Turn struct {
	Messages, Events []string
	// Tokens is the usage that the last event reports. It is 0 if the turn is broken off before that.
	Tokens int
}

func (s *Session) String() string {
	return fmt.Sprintf("session %d (%s %q; %d turns; %s)", s.Number, s.path(), s.Model, len(s.Turns), s.Ending)
}

func (s *Session) path() string {
	if s.Realtime {
		return "/v1/realtime?model=" + s.Model
	}
	return "/v1/responses"
}

// Session returns the same session whenever it is given the same number.
func (s Source) Session(number int) *Session {
	d := s.dice(number, sessionDraws)
	session := &Session{Number: number, Key: s.key(d), Model: ResponsesModel}
	if d.IntN(2) == 0 {
		session.Realtime, session.Model = true, RealtimeModel
	}
	if d.rarely(200) {
		session.Model, session.Ending = DroppedModel, pick(d, LeavesInAnswer, ResetInAnswer)
	}
	session.Model = d.sometimesLimited(session.Model)
	for range 1 + d.IntN(4) {
		session.drawTurn(d)
	}
	if session.Ending != Whole {
		last := &session.Turns[len(session.Turns)-1]
		last.Events, last.Tokens = last.Events[:len(last.Events)/2], 0
	}
	return session
}

// audio is a tenth of a second of 24 kHz PCM.
var audio = strings.Repeat("AAAA", 1600)

func (s *Session) drawTurn(d dice) {
	turn := Turn{Tokens: d.tokens()}
	response := Response{ID: fmt.Sprintf("resp_%d_%d", s.Number, len(s.Turns)), Input: promptTokens, Output: turn.Tokens - promptTokens}
	delta := `"type":"response.output_text.delta","delta":"word "`
	if s.Realtime {
		response.EndType, delta = "response.done", fmt.Sprintf(`"type":"response.output_audio.delta","response_id":%q,"delta":%q`, response.ID, audio)
		turn.Messages = []string{`{"type":"input_audio_buffer.append","audio":"` + audio + `"}`, `{"type":"response.create"}`}
	} else {
		response.EndType = "response.completed"
		turn.Messages = []string{fmt.Sprintf(`{"type":"response.create","input":"%s","max_output_tokens":%d,"model":%q}`, d.text(), MaxTokens, s.Model)}
	}
	turn.Events = response.Events(slices.Repeat([]string{delta}, 2+d.IntN(4))...)
	s.Turns = append(s.Turns, turn)
}

// Response is one that a provider makes on a WebSocket.
type Response struct {
	// Lane is its stream_id, if any, and EndType the type of its last event.
	ID, Lane, EndType string
	Input, Output     int
}

// Events returns the response's first and last events, and between them one for each list of JSON members.
func (r Response) Events(between ...string) (events []string) {
	lane := ""
	if r.Lane != "" {
		lane = fmt.Sprintf(`,"stream_id":%q`, r.Lane)
	}
	events = append(events, fmt.Sprintf(`{"type":"response.created"%s,"response":{"id":%q}}`, lane, r.ID))
	for _, members := range between {
		events = append(events, "{"+members+lane+"}")
	}
	return append(events, fmt.Sprintf(`{"type":%q%s,"response":{"id":%q,"status":"completed","usage":{"input_tokens":%d,"output_tokens":%d,"total_tokens":%d}}}`,
		r.EndType, lane, r.ID, r.Input, r.Output, r.Input+r.Output))
}
