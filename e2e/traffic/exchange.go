// Package traffic draws seeded exchanges of every shape that the filter meets, and
// plays both of their ends: over real sockets, or on the wazero host.
package traffic

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/host"
)

// The models that exchanges ask for. A test's configuration gives the last two their meaning.
const (
	UsualModel  = "usual"
	ScarceModel = "scarce"
	ClosedModel = "closed"
)

// Sessions and gRPC calls have models of their own, so that each kind has its own books.
// All that are broken off share the last.
const (
	ResponsesModel = "responses"
	RealtimeModel  = "realtime"
	GRPCModel      = "grpc"
	DroppedModel   = "dropped"
)

// MaxTokens is what every call asks for. It is large, so that a reservation left behind stands out.
const MaxTokens = 100_000

// Message is a body and the way that it is sent.
type Message struct {
	Header map[string]string
	Body   string
	// Pieces is how many writes the body takes, and Gap the time before each.
	Pieces            int
	Gap               time.Duration
	Chunked, Trailers bool
}

// pieces cuts up the body, or only its first half.
func (m *Message) pieces(half bool) []string {
	body := m.Body
	if half {
		body = body[:len(body)/2]
	}
	return host.Split(body, len(body)/m.Pieces+1)
}

// Ending is how an exchange ends.
type Ending string

// The endings. A message that is broken off stops half way.
const (
	Whole              Ending = ""
	LeavesInRequest    Ending = "client leaves in the request"
	LeavesBeforeAnswer Ending = "client leaves before the answer"
	LeavesInAnswer     Ending = "client leaves in the answer"
	ResetBeforeAnswer  Ending = "upstream resets before the answer"
	ResetInAnswer      Ending = "upstream resets in the answer"
)

var endings = []Ending{LeavesInRequest, LeavesBeforeAnswer, LeavesInAnswer, ResetBeforeAnswer, ResetInAnswer}

// Exchange is one call, and the upstream's answer to it.
type Exchange struct {
	Number     int
	Host, Path string
	// Model is "" if the call is not for an LLM.
	Model           string
	HTTP2, GRPC     bool
	Request, Answer Message
	Status          int
	// Tokens is the usage that the answer reports.
	Tokens int
	Ending Ending
}

func (e *Exchange) String() string {
	shape := func(m *Message) string {
		return fmt.Sprintf("%d bytes in %d every %v, chunked=%t trailers=%t", len(m.Body), m.Pieces, m.Gap, m.Chunked, m.Trailers)
	}
	return fmt.Sprintf("exchange %d (%s %q http2=%t; %s; answer %d, %s; %s)",
		e.Number, e.Path, e.Model, e.HTTP2, shape(&e.Request), e.Status, shape(&e.Answer), e.Ending)
}

// Source is an endless list of exchanges.
type Source struct {
	Seed uint64
	// Keys is how many credentials the calls that succeed use.
	Keys int
	// Odd multiplies the chance of everything slow, large or broken. At 1 about a fifth of the calls are.
	Odd int
}

const numberHeader = "x-exchange"

type dice struct {
	*rand.Rand
	odd int
}

// Each kind of traffic has its own draws for a number.
const (
	httpDraws = iota << 56
	grpcDraws
	sessionDraws
)

func (s Source) dice(number int, draws uint64) dice {
	return dice{rand.New(rand.NewPCG(s.Seed, draws|uint64(number))), s.Odd}
}

func (s Source) key(d dice) string { return fmt.Sprint("sk-", d.IntN(s.Keys)) }

func (d dice) tokens() int { return 20 + d.IntN(80) }

func (d dice) sometimesLimited(model string) string {
	if d.rarely(30) {
		return pick(d, ScarceModel, ScarceModel, ClosedModel)
	}
	return model
}

// rarely is true so many times in a thousand.
func (d dice) rarely(times int) bool { return d.IntN(1000) < times*d.odd }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// Exchange returns the same exchange whenever it is given the same number.
func (s Source) Exchange(number int) *Exchange {
	d := s.dice(number, httpDraws)
	e := &Exchange{Number: number, Host: "api.openai.com", Path: "/v1/chat/completions", HTTP2: d.IntN(3) == 0}
	key := s.key(d)
	e.Model = d.sometimesLimited(UsualModel)
	if d.IntN(4) == 0 {
		e.Host, e.Path = "api.anthropic.com", "/v1/messages"
	}
	e.drawRequest(d)
	if d.rarely(50) {
		e.drawRefusal(d)
		key = fmt.Sprint("sk-refused-", number%2003) // the filter remembers refusals
	} else {
		e.drawSuccess(d)
	}
	if d.IntN(10) == 0 {
		e.Host, e.Path, e.Model, e.Tokens = "shop.example", "/orders", "", 0
	}
	e.Request.Header["authorization"], e.Request.Header[numberHeader] = "Bearer "+key, fmt.Sprint(number)
	e.Request.frame(d)
	e.Answer.frame(d)
	if d.rarely(25) {
		e.Ending = pick(d, endings...)
	}
	if e.Ending == LeavesInAnswer && e.Status != http.StatusOK {
		e.Ending = ResetInAnswer // the client would sit out the filter's wait for the rest
	}
	return e
}

var (
	// No stretch of this text repeats at a short distance, so a lost or doubled piece shows.
	text = func() string {
		var b strings.Builder
		for n := 0; b.Len() < 5<<20; n++ {
			fmt.Fprint(&b, "word", n, " ")
		}
		return b.String()
	}()
	packedRequests = map[string]string{}
	packedStream   = rig.Compress("gzip", stream(0, 40, 100))
)

func init() {
	for _, model := range []string{UsualModel, ScarceModel, ClosedModel} {
		packedRequests[model] = rig.Compress("gzip", request(model, text[:3000], false))
	}
}

func (d dice) text() string {
	size := 20 + d.IntN(400)
	switch {
	case d.rarely(8):
		size = 10_000 + d.IntN(200_000)
	case d.rarely(1) && d.IntN(8) == 0:
		size = 1_000_000 + d.IntN(4_000_000)
	}
	return text[d.IntN(len(text)-size):][:size]
}

func request(model, prompt string, modelFirst bool) string {
	members := [2]string{`"messages":[{"role":"user","content":"` + prompt + `"}]`, fmt.Sprintf(`"max_tokens":%d,"model":%q`, MaxTokens, model)}
	if modelFirst {
		members[0], members[1] = members[1], members[0]
	}
	return "{" + members[0] + "," + members[1] + "}"
}

func (e *Exchange) drawRequest(d dice) {
	e.Request.Header = map[string]string{"content-type": "application/json", "accept-encoding": "gzip"}
	if d.rarely(5) {
		e.Request.Header["content-encoding"], e.Request.Body = "gzip", packedRequests[e.Model]
	} else {
		e.Request.Body = request(e.Model, d.text(), d.IntN(2) == 0)
	}
}

const promptTokens = 10

func usage(tokens int) string {
	return fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d}`, promptTokens, tokens-promptTokens)
}

func stream(number, events, tokens int) string {
	event := fmt.Sprintf(`data: {"id":"%d","choices":[{"delta":{"content":"word "}}]}`+"\n\n", number)
	return strings.Repeat(event, events) + `data: {"choices":[],` + usage(tokens) + "}\n\ndata: [DONE]\n\n"
}

func (e *Exchange) drawSuccess(d dice) {
	e.Status, e.Tokens = http.StatusOK, d.tokens()
	e.Answer.Header = map[string]string{"content-type": "text/event-stream"}
	switch {
	case d.rarely(10):
		e.Answer.Header["content-encoding"], e.Answer.Body, e.Tokens = "gzip", packedStream, 100
	case d.IntN(4) == 0:
		e.Answer.Body, e.Answer.Chunked = stream(e.Number, 6+d.IntN(20), e.Tokens), true
	default:
		e.Answer.Header["content-type"] = "application/json"
		e.Answer.Body = `{"choices":[{"message":{"content":"` + d.text() + `"}}],` + usage(e.Tokens) + "}"
	}
}

var refusals = []struct {
	status int
	body   string
}{
	{429, `{"error":{"message":"Rate limit reached. Please try again in 20ms.","type":"tokens","code":"rate_limit_exceeded"}}`},
	{429, `{"error":{"message":"You exceeded your current quota.","type":"insufficient_quota","code":"insufficient_quota"}}`},
	{429, `{"error":{"message":"Request too large for usual: Limit 30000, Requested 100385.","code":"rate_limit_exceeded"}}`},
	{429, "<html>" + text[:100_000] + "</html>"},
	{529, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`},
	{400, `{"error":{"message":"Unknown parameter.","type":"invalid_request_error"}}`},
	{500, "Internal Server Error"},
}

func (e *Exchange) drawRefusal(d dice) {
	r := pick(d, refusals...)
	e.Status, e.Answer.Body, e.Answer.Header = r.status, r.body, map[string]string{"content-type": "application/json"}
}

// frame draws gaps on both sides of the filter's own deadlines, of 2 and 100 ms.
func (m *Message) frame(d dice) {
	m.Pieces, m.Chunked, m.Trailers = 1, m.Chunked || d.IntN(8) == 0, d.rarely(10)
	if d.rarely(15) {
		m.Pieces, m.Gap = 2+d.IntN(4), pick[time.Duration](d, 0, 1, 1, 2, 2, 3, 3, 5, 5, 110)*time.Millisecond
	}
}
