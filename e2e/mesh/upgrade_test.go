package mesh

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/module"
	"github.com/llmlimit/llmlimit/internal/provider"
)

const (
	firstEvent = "data: {\"choices\":[{\"delta\":{\"content\":\"Hel\"}}]}\n\n"
	lastEvents = "data: {\"choices\":[{\"delta\":{\"content\":\"lo\"}}]}\n\ndata: [DONE]\n\n"
	quotaStart = `{"error":{"message":"You exceeded your current quota.",`
	quotaEnd   = `"type":"insufficient_quota","code":"insufficient_quota"}}`
)

// halting answers in two chunks. A stream's second waits for finish, and an error's follows at once.
func halting(finish <-chan struct{}) http.HandlerFunc {
	usual := provider.New(provider.Config{})
	return func(w http.ResponseWriter, r *http.Request) {
		kind := r.Header.Get("x-answer")
		if kind == "" {
			usual.ServeHTTP(w, r)
			return
		}
		if _, err := io.ReadAll(r.Body); err != nil {
			return
		}
		status, content, first, last := http.StatusOK, "text/event-stream", firstEvent, lastEvents
		if kind == "quota" {
			status, content, first, last = http.StatusTooManyRequests, "application/json", quotaStart, quotaEnd
		}
		w.Header().Set("content-type", content)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, first)
		w.(http.Flusher).Flush()
		if kind == "stream" {
			select {
			case <-finish:
			case <-r.Context().Done():
			}
		}
		_, _ = io.WriteString(w, last)
	}
}

func answered(kind string, r rig.Request) rig.Request {
	r.Header["x-answer"] = kind
	return r
}

// nextRelease pushes the module with another version in it, which Envoy takes for new code.
func nextRelease(t *testing.T) (image, version string) {
	version = "9" + module.Version()[1:]
	dir := t.TempDir()
	write(t, filepath.Join(dir, module.FileName), strings.ReplaceAll(read(t, rig.Path("build", module.FileName)), module.Version(), version))
	program := write(t, filepath.Join(dir, "llmlimit"), read(t, rig.Path("build", "llmlimit")))
	must(t, os.Chmod(program, 0o700))
	return push(t, program, "next"), version
}

func TestUpgradeAndRollbackUnderOpenStreams(t *testing.T) {
	const config = `{tenant: "header:x-team", capacity: %d, limits: [
		{name: daily, match: {model: rationed}, rpd: 1}, {name: one-at-a-time, match: {model: scarce}, concurrency: 1, max_wait: 10m}]}`
	p, namespace := newProxy(t), newNamespace(t, "upgrade")
	release := func(image string, capacity int) (holder, reader extension) {
		chain := p.chain(apply(t, namespace, manifest(t, fmt.Sprintf(config, capacity), "istio", "--gateway=egress", "--image", image)))
		return chain[0], chain[1]
	}
	nextImage, nextVersion := nextRelease(t)
	oldHolder, oldReader := release(push(t, rig.Path("build", "llmlimit"), "llmlimit"), 200_000)
	newHolder, newReader := release(nextImage, 300_000)
	finish := make(chan struct{})
	p.start(rig.Oldest(), halting(finish), map[string][]extension{"llm": {oldHolder, oldReader}})
	client := clientOf(t, p.Envoy, "llm")
	client.Do(chat("a", "rationed"))

	// These calls stay open to the end: streams, and one that waits for the first's place.
	var open sync.WaitGroup
	openStream := func(model string) {
		r := answered("stream", chat("a", model))
		response, err := client.Open(t.Context(), r, strings.NewReader(r.Body))
		must(t, err)
		open.Go(func() {
			if reply := rig.Read(response); reply.Err != nil || reply.Body != firstEvent+lastEvents {
				t.Errorf("a stream ended with %q and %v", reply.Body, reply.Err)
			}
		})
	}
	openStream("scarce")
	open.Go(func() {
		r := chat("a", "scarce")
		if response, err := client.Open(t.Context(), r, strings.NewReader(r.Body)); err != nil || rig.Read(response).Status != http.StatusOK {
			t.Errorf("the call that waited got %v, %v", response, err)
		}
	})
	if !rig.Await(func() bool { return slices.Contains(samples(p.Envoy), "llmlimit_queue_depth{} 1") }) {
		t.Fatal("no call is waiting")
	}
	stopLoad := keepCalling(t, client)
	defer stopLoad()

	noHolder := oldHolder
	noHolder.config = allowAll
	for i, step := range []struct {
		what   string
		change extension
		quota  string
	}{
		{"the holder is upgraded", newHolder, spentQuota},
		{"the reader is upgraded", newReader, spentQuota},
		{"the holder is rolled back", oldHolder, spentQuota},
		{"the reader is rolled back", oldReader, spentQuota},
		{"a configuration is refused", unreadable(t, newReader), spentQuota},
		{"the holder cannot be fetched", noHolder, "429"},
		{"the holder is back", oldHolder, spentQuota},
	} {
		if taken := p.update(step.change); taken == strings.Contains(step.what, "refused") {
			t.Fatalf("when %s, Envoy's taking it is %v", step.what, taken)
		}
		openStream("gpt-4o")
		if step.what == "the reader is upgraded" && !slices.Contains(running(p.Envoy), nextVersion) {
			t.Errorf("after the upgrade llmlimit_info has %q", running(p.Envoy))
		}
		if got := verdict(client.Do(answered("quota", chat(fmt.Sprint("step", i), "gpt-4o")))); !strings.HasPrefix(got, step.quota) {
			t.Errorf("when %s, a spent quota gets %q", step.what, got)
		}
		if got := verdict(client.Do(chat("a", "rationed"))); !strings.HasPrefix(got, "429 quota local") {
			t.Errorf("when %s, the spent limit gives %q", step.what, got)
		}
	}
	calls := stopLoad()
	close(finish)
	open.Wait()
	t.Logf("%d calls went through the changes", calls)

	if !rig.Await(func() bool { return slices.Equal(running(p.Envoy), []string{module.Version()}) }) {
		t.Errorf("after the rollback llmlimit_info has %q", running(p.Envoy))
	}
}

// running returns the versions for which llmlimit_info is 1.
func running(envoy *rig.Envoy) (versions []string) {
	for _, line := range samples(envoy) {
		if _, rest, found := strings.Cut(line, `,version="`); found && strings.HasSuffix(rest, `"} 1`) {
			versions = append(versions, strings.TrimSuffix(rest, `"} 1`))
		}
	}
	return versions
}

// keepCalling makes calls that succeed and calls that the upstream refuses, each of which
// must arrive whole, until stop, which says how many there were.
func keepCalling(t *testing.T, client *rig.Client) (stop func() int) {
	const mostCalls = 20_000
	stopping, made := make(chan struct{}), make(chan int)
	go func() {
		n := 0
		defer func() { made <- n }()
		for ; n < mostCalls; n += 2 {
			team := fmt.Sprint("caller", n)
			if reply := client.Do(answered("quota", chat(team, "gpt-4o"))); reply.Status != http.StatusTooManyRequests || reply.Body != quotaStart+quotaEnd {
				t.Errorf("a refusal came as %d %q", reply.Status, reply.Body)
			}
			if reply := client.Do(chat("steady", "gpt-4o")); reply.Status != http.StatusOK {
				t.Errorf("a call got %d %q", reply.Status, reply.Body)
			}
			select {
			case <-stopping:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}()
	return sync.OnceValue(func() int {
		close(stopping)
		return <-made
	})
}
