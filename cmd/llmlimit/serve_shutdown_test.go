package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestServeAnswersHeldCallsWhenItStops(t *testing.T) {
	const held = 40 // more than one tick answers
	arrived, finish := make(chan struct{}, held+1), make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		<-finish
	}))
	defer upstream.Close()
	defer close(finish)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	config := dirWith(t, "c.yaml", "limits: [{name: one, concurrency: 1, max_wait: 5m}]") + "/c.yaml"
	url, log := startServeUntil(ctx, t, "--upstream", upstream.URL, "--config", config, "--grace", "5m")
	metrics := log.await(t, "metrics are at")

	answers := make(chan *http.Response, held+1)
	call := func() {
		response, err := http.Post(url, "application/json", strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"Hello"}]}`))
		if err != nil {
			t.Error(err)
			response = &http.Response{Body: http.NoBody}
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		answers <- response
	}
	go call()
	<-arrived
	for range held {
		go call()
	}
	for end := time.Now().Add(time.Minute); !strings.Contains(get(t, metrics), "llmlimit_queue_depth{} 40"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("the calls were not held")
		}
	}

	stop()
	for range held {
		r := <-answers
		if h := r.Header; r.StatusCode != http.StatusTooManyRequests || h.Get("x-llmlimit-reason") != "shutting_down" || h.Get("x-should-retry") != "true" || h.Get("retry-after") != "1" {
			t.Errorf("a held call got %d with %v", r.StatusCode, h)
		}
	}
	finish <- struct{}{}
	if r := <-answers; r.StatusCode != http.StatusOK {
		t.Errorf("the call in flight got %d", r.StatusCode)
	}
}
