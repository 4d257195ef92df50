package traffic

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
)

// maxMessage is above the largest text that is drawn.
const maxMessage = 8 << 20

// ErrRefused is how a session ends when the filter refuses its handshake or a turn.
var ErrRefused = errors.New("the filter refused it")

// Play is the session's client. It returns the tokens of the responses that came whole,
// and an error if anything happened that the session does not provide for.
func (s *Session) Play(ctx context.Context, url string) (tokens int, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, response, err := websocket.Dial(ctx, url+s.path(), &websocket.DialOptions{
		Host: "api.openai.com", HTTPHeader: http.Header{"Authorization": {"Bearer " + s.Key}, numberHeader: {strconv.Itoa(s.Number)}},
		CompressionMode: websocket.CompressionContextTakeover, // an offer that the filter must take out
	})
	switch {
	case err != nil && response != nil && isLocal(response.Header):
		return 0, fmt.Errorf("%w: %w", ErrRefused, err)
	case err != nil:
		return 0, err
	}
	defer func() { _ = conn.CloseNow() }()
	for i, turn := range s.Turns {
		if err := turn.ask(ctx, conn); err != nil {
			return tokens, fmt.Errorf("turn %d: %w", i, err)
		}
		tokens += turn.Tokens
	}
	return tokens, s.end(ctx, conn)
}

func (t *Turn) ask(ctx context.Context, conn *websocket.Conn) error {
	if err := send(ctx, conn, t.Messages); err != nil {
		return err
	}
	return expect(ctx, conn, t.Events)
}

func (s *Session) end(ctx context.Context, conn *websocket.Conn) error {
	switch s.Ending {
	case Whole:
		return conn.Close(websocket.StatusNormalClosure, "")
	case ResetInAnswer:
		_, message, err := conn.Read(ctx)
		if err == nil || ctx.Err() != nil {
			return fmt.Errorf("the socket outlived its upstream, with %.200q and %w", message, ctx.Err())
		}
	}
	return nil
}

// ServeSession is the upstream of the source's sessions. It closes a socket on which a message has been altered.
func (s Source) ServeSession(w http.ResponseWriter, r *http.Request) {
	number, _ := strconv.Atoi(r.Header.Get(numberHeader))
	session, ctx := s.Session(number), context.WithoutCancel(r.Context())
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	for _, turn := range session.Turns {
		if expect(ctx, conn, turn.Messages) != nil {
			_ = conn.Close(websocket.StatusUnsupportedData, "the upstream got another message")
			return
		}
		_ = send(ctx, conn, turn.Events) // the next read fails too
	}
	if session.Ending != ResetInAnswer {
		_, _, _ = conn.Read(ctx) // until the client closes, or leaves
	}
}

func send(ctx context.Context, conn *websocket.Conn, messages []string) error {
	for _, message := range messages {
		if err := conn.Write(ctx, websocket.MessageText, []byte(message)); err != nil {
			return err
		}
	}
	return nil
}

func expect(ctx context.Context, conn *websocket.Conn, messages []string) error {
	conn.SetReadLimit(maxMessage)
	for _, want := range messages {
		_, got, err := conn.Read(ctx)
		switch {
		case err == nil && string(got) == want:
		case err == nil && isRefusal(gjson.ParseBytes(got)):
			return fmt.Errorf("%w: %s", ErrRefused, got)
		case err == nil:
			return fmt.Errorf("got %.300q, want %.300q", got, want)
		case websocket.CloseStatus(err) == websocket.StatusPolicyViolation, websocket.CloseStatus(err) == websocket.StatusTryAgainLater:
			return fmt.Errorf("%w: %w", ErrRefused, err)
		default:
			return err
		}
	}
	return nil
}

// isRefusal knows the filter's own events: an error, or on Realtime the start of a response that the upstream never made.
func isRefusal(event gjson.Result) bool {
	return event.Get("headers.x-llmlimit-source").Str == "local" || event.Get("response.object").Str == "realtime.response"
}
