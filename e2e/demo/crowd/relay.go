package crowd

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"
)

// relay stands between an SDK and its lane's URL. It keeps each call's first try
// until that call is due, so a burst is one however slowly a busy driver sends it.
type relay struct {
	lane    *Lane
	onward  *httputil.ReverseProxy
	gather  *sync.WaitGroup
	started chan struct{}
	// order is shuffled, since calls with one key may all come before another's.
	order []int

	mu sync.Mutex
}

func newRelay(l *Lane, gather *sync.WaitGroup) (*relay, error) {
	target, err := url.Parse(l.URL)
	gather.Add(len(l.Arrivals))
	order := rand.New(rand.NewPCG(1, 1)).Perm(len(l.Arrivals))
	return &relay{lane: l, order: order, gather: gather, started: make(chan struct{}), onward: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: len(l.Arrivals), IdleConnTimeout: time.Second},
		// The usual cause is a caller that was cut off at the deadline. Any other sees the status.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}}, err
}

// start sets the time from which the lane's arrivals count.
func (rl *relay) start(at time.Time) {
	rl.lane.Start = at
	if rl.lane.Begin != nil {
		rl.lane.Begin(rl.lane.Upstream, at)
	}
	close(rl.started)
}

func (rl *relay) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l := rl.lane
	rl.mu.Lock()
	try := l.Tries
	l.Tries++
	rl.mu.Unlock()
	// Nothing is answered until every call has come, so the first to come are no retries.
	if try < len(l.Arrivals) {
		rl.gather.Done()
		<-rl.started
		due := l.Start.Add(l.Arrivals[rl.order[try]])
		if !await(r.Context(), time.After(time.Until(due))) {
			return
		}
		rl.mu.Lock()
		l.Late = max(l.Late, time.Since(due))
		rl.mu.Unlock()
	}
	rl.onward.ServeHTTP(w, r)
	rl.mu.Lock()
	l.took = max(l.took, time.Since(l.Start))
	rl.mu.Unlock()
}

// await reports whether the event came before the context ended.
func await[T any](ctx context.Context, event <-chan T) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}
