package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/llmlimit/llmlimit/e2e/pooled"
	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/e2e/traffic"
	"github.com/llmlimit/llmlimit/internal/status"
)

// The kinds of traffic in the soak.
const (
	kindHTTP         = "HTTP calls"
	kindGRPC         = "gRPC calls"
	kindResponses    = "Responses sockets"
	kindRealtime     = "Realtime sockets"
	kindConversation = "pooled conversations"
	kindStatus       = "status requests"
)

// play makes the HTTP call numbered n, and after some of them one of another kind.
// The periods are primes, so that each kind meets all of its listeners.
func (s *soak) play(n int) {
	s.playExchange(kindHTTP, s.proxies[n%len(s.proxies)], s.source.Exchange(n))
	if n%29 == 0 {
		s.playExchange(kindGRPC, s.forGRPC[n%len(s.forGRPC)], s.source.GRPCExchange(n))
	}
	if n%37 == 0 {
		s.playSession(s.forSessions[n%len(s.forSessions)], s.source.Session(n))
	}
	if n%211 == 0 {
		s.converse(n)
	}
	if n%199 == 0 {
		s.readStatus(s.proxies[n%len(s.proxies)])
		s.books.add(kindStatus, whole, "", 0)
	}
}

// serve is the upstream of all but the pool's calls.
func (s *soak) serve(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("upgrade") != "" {
		s.source.ServeSession(w, r)
	} else {
		s.sockets.ServeHTTP(w, r)
	}
}

func isLimited(model string) bool {
	return model == traffic.ScarceModel || model == traffic.ClosedModel
}

func (s *soak) playExchange(kind string, p *rig.Proxy, e *traffic.Exchange) {
	got := s.sockets.Play(s.t.Context(), p.Client, e)
	if err := got.Fault(e); err != nil {
		s.t.Errorf("%s, %v: %v", p.Name, e, err)
	}
	switch {
	case got.Local():
		s.books.add(kind, refused, e.Model, 0)
		if !isLimited(e.Model) && e.Status == http.StatusOK {
			s.t.Errorf("%s, %v: refused for no reason: %v %s", p.Name, e, got.Header, got.Body)
		}
	case e.Model == traffic.ClosedModel && got.Arrived:
		s.t.Errorf("%s, %v: passed a closed limit", p.Name, e)
	case e.Ending != traffic.Whole:
		s.books.add(kind, brokenOff, e.Model, 0)
	default:
		s.books.add(kind, whole, e.Model, e.Tokens)
	}
}

func (s *soak) playSession(p *rig.Proxy, session *traffic.Session) {
	kind := kindResponses
	if session.Realtime {
		kind = kindRealtime
	}
	tokens, err := session.Play(s.t.Context(), p.URL)
	switch {
	case session.Model == traffic.ClosedModel && (err == nil || tokens > 0):
		s.t.Errorf("%s, %v: passed a closed limit", p.Name, session)
	case errors.Is(err, traffic.ErrRefused) && isLimited(session.Model):
		s.books.add(kind, refused, session.Model, tokens)
	case err != nil:
		s.t.Errorf("%s, %v: %v", p.Name, session, err)
	case session.Ending != traffic.Whole:
		s.books.add(kind, brokenOff, session.Model, tokens)
	default:
		s.books.add(kind, whole, session.Model, tokens)
	}
}

func (s *soak) converse(n int) {
	tokens, err := s.pool.Converse(s.t.Context(), n, s.poolURLs...)
	if err != nil {
		s.t.Error(err)
	}
	s.books.add(kindConversation, whole, pooled.Model, tokens)
}

// readStatus returns a listener's buckets, which must always include the token budget's.
func (s *soak) readStatus(p *rig.Proxy) []*status.Bucket {
	reply := p.Do(rig.Request{Method: http.MethodGet, Path: status.Path, Key: soakStatusKey})
	var report status.Report
	err := json.Unmarshal([]byte(reply.Body), &report)
	if err != nil || !slices.ContainsFunc(report.Buckets, func(b *status.Bucket) bool { return b.Limit == "budget" }) {
		s.t.Errorf("%s: the status is %d, %.500q: %v", p.Name, reply.Status, reply.Body, err)
	}
	return report.Buckets
}
