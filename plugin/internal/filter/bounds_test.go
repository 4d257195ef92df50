package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// These tests try the limits that docs/bounds.md states.

// memoryCap is what a worker's VM may ever have used. Its memory never shrinks.
const memoryCap = 32 << 20

const roomy = `{"name":"l","tpd":"1000B"}`

func expectWithin(t *testing.T, h *host.Host, limit int, after string) {
	t.Helper()
	t.Logf("%.1f MiB after %s", float64(h.Memory())/(1<<20), after)
	if h.Memory() > limit {
		t.Fatalf("the VM has %d MiB after %s, want at most %d", h.Memory()>>20, after, limit>>20)
	}
}

// bomb is gzip of an opening and then a gibibyte of one byte.
func bomb(opening, filler string) string {
	return gzipped(opening) + strings.Repeat(gzipped(strings.Repeat(filler, 4<<20)), 256)
}

// endless returns 32 MiB in which an opening is never closed.
func endless(opening, filler string) string {
	return opening + strings.Repeat(filler, 32<<20/len(filler))
}

func TestHostileRequestsMeetTheirLimitsInBoundedMemory(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"limits":[{"name":"closed","match":{"model":"closed"},"rpm":0},` + roomy + `]}`})
	const form = "multipart/form-data; boundary=b"
	for name, r := range map[string]func() host.Request{
		"a bomb": func() host.Request {
			return post(chatURL, "k", bomb(`{"model":"m","a":"`, "a"), "content-encoding", "gzip")
		},
		"deep arrays":       func() host.Request { return post(chatURL, "k", endless(`{"messages":`, "[")) },
		"deep objects":      func() host.Request { return post(chatURL, "k", endless("", `{"parameters":`)) },
		"an endless name":   func() host.Request { return post(chatURL, "k", endless(`{"`, "n")) },
		"an endless model":  func() host.Request { return post(chatURL, "k", endless(`{"model":"`, `\u0041`)) },
		"an endless number": func() host.Request { return post(chatURL, "k", endless(`{"max_tokens":`, "9")) },
		"an endless field": func() host.Request {
			return post(chatURL, "k", endless("--b\r\ncontent-disposition: form-data; name=\"model\"\r\n\r\n", "m"), "content-type", form)
		},
		"an endless part header": func() host.Request {
			return post(chatURL, "k", endless("--b\r\ncontent-disposition: ", "x"), "content-type", form)
		},
	} {
		// What cannot be read could be for any model.
		expect(t, h.Do(r(), nil), 429, "x-llmlimit-reason", "closed:rpm")
		expectWithin(t, h, memoryCap, name)
	}
}

func TestHostileAnswersPassWholeInBoundedMemory(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"stream_errors":"status","limits":[` + roomy + `]}`})
	for name, body := range map[string]func() string{
		"a bomb":                  func() string { return bomb(`data: {"choices":[{"delta":{"content":"`, "a") },
		"an endless event":        func() string { return endless(`data: {"choices":[{"delta":{"content":"`, "word ") },
		"an event without an end": func() string { return endless("event: error\n", "data: "+strings.Repeat("x", 99)+"\n") },
		"an endless error":        func() string { return endless(`data: {"error":{"message":"`, "no ") },
		"endless details":         func() string { return endless(`{"error":{"details":[`, `{"retryDelay":"1s"},`) },
		"deep nesting":            func() string { return endless(`{"error":`, `{"error":[`) },
		"an endless comment":      func() string { return endless(":", " ") },
	} {
		for _, status := range []int{200, 429} {
			answer := failure(status, body())
			if name == "a bomb" {
				answer.Headers = append(answer.Headers, [2]string{"content-encoding", "gzip"})
			}
			c := h.Do(chat(fmt.Sprint(name, status)), always(answer))
			expect(t, c, status)
			if c.Body != answer.Body {
				t.Errorf("%s: a %d of %d bytes came as %d", name, status, len(answer.Body), len(c.Body))
			}
		}
		expectWithin(t, h, memoryCap, name)
	}
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	for name, c := range map[string]struct{ tokens, waiting int }{"calls": {10, 1000}, "bytes": {100_000, 134}} {
		h := start(t, host.Config{Plugin: `{"limits":[{"name":"l","concurrency":1,"tpd":"1000B","max_wait":"1h"}]}`})
		r := post(chatURL, "k", prompt("m", c.tokens, ""))
		for range 1 + c.waiting {
			h.Start(r, slow(usage(1, 1), time.Hour))
		}
		last := h.Do(r, nil)
		expect(t, last, 429, "x-llmlimit-reason", "queue_full")
		if depth := h.Metric("llmlimit_queue_depth"); last.Took > 0 || depth != int64(c.waiting) {
			t.Errorf("%s: %d wait, want %d; the next was refused after %v", name, depth, c.waiting, last.Took)
		}
		expectWithin(t, h, memoryCap, "a queue full of "+name)
	}
}

// Shared data is outside the VM. TestMadeUpKeysLeaveMemoryFlatAndABusyKeyLimited fills that, in Envoy.
func TestMadeUpNamesTakeBoundedMemory(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"tenant":"header:x-team","limits":[{"name":"l","per":["tenant","key","model"],"rpd":1}]}`})
	long := strings.Repeat("x", 200)
	for n := range 4000 {
		name := fmt.Sprint(n, long)
		r := post("https://"+name+".example/v1/chat/completions", name+long+long, prompt(name, 1, ""), "x-team", name, "user-agent", "OpenAI/Python "+name, "x-"+name, "1")
		if n%8 == 0 {
			h.Do(r, always(throttle(fmt.Sprint(n, "ms"))))
		} else {
			h.Do(r, nil)
		}
	}
	expectWithin(t, h, 2*memoryCap, "made-up keys, tenants, hosts, models and clients")
	if series := len(h.Metrics()); series > 2500 {
		t.Errorf("there are %d series", series)
	}
}

func TestCompressedStreamsCostABoundedSum(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"limits":[` + roomy + `]}`})
	events := strings.Repeat("data: {\"choices\":[{\"delta\":{\"content\":\"word\"}}]}\n\n", 20)
	answer := failure(200, "", "content-encoding", "gzip")
	answer.Chunks, answer.Gap = []string{gzipped(events), gzipped(`data: {"usage":{"prompt_tokens":5,"completion_tokens":500}}` + "\n\n")}, time.Minute
	open := func(streams int) (calls []*host.Call) {
		for n := range streams {
			calls = append(calls, h.Start(chat(fmt.Sprint(n)), always(answer)))
		}
		h.Advance(90 * time.Second)
		return calls
	}
	const each, most = 75 << 10, 2048
	calls := open(1000)
	expectWithin(t, h, memoryCap+1000*each, "1,000 compressed streams")
	h.Advance(time.Minute)
	if h.Metric("llmlimit_tokens_total", "kind=output") != 500*int64(len(calls)) {
		t.Errorf("%d output tokens were counted", h.Metric("llmlimit_tokens_total", "kind=output"))
	}
	calls = open(3 * most)
	expectWithin(t, h, 3*memoryCap+most*each, "more compressed streams than are read")
	for _, c := range calls {
		expect(t, c, 200)
		if c.Body != strings.Join(answer.Chunks, "") {
			t.Fatal("a stream did not arrive whole")
		}
	}
}

// numbered returns count limits from a format that takes each one's number.
func numbered(count int, format string) string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprintf(`{"name":"l%[1]d",`+format+`}`, i)
	}
	return strings.Join(list, ",")
}

func TestAThousandOpenStreamsFitTheCap(t *testing.T) {
	t.Run("one limit", func(t *testing.T) { holdAThousandStreams(t, roomy) })
	t.Run("a thousand limits", func(t *testing.T) {
		holdAThousandStreams(t, numbered(999, `"match":{"path":"/team%[1]d/*"},"rpm":1`)+","+roomy)
	})
}

func holdAThousandStreams(t *testing.T, list string) {
	h := start(t, host.Config{Plugin: `{"limits":[` + list + `]}`})
	events := strings.Repeat("data: {\"choices\":[{\"delta\":{\"content\":\"word\"}}]}\n\n", 5)
	answer := host.Response{Chunks: []string{events, events}, Gap: time.Minute}
	for n := range 1000 {
		h.Start(post(chatURL, fmt.Sprint(n), prompt("m", 2000, `"stream":true,`)), always(answer))
	}
	h.Advance(90 * time.Second)
	if h.Metric("llmlimit_calls_total") != 0 {
		t.Fatal("a stream has ended")
	}
	expectWithin(t, h, memoryCap, "1,000 open streams")
}

func TestAnUnreadableBodyFitsABoundedNumberOfLimits(t *testing.T) {
	const perModel, twoModels = `"match":{"model":"m%[1]d"},"rpd":1,"max_wait":"1s"`, `{"model":"m1","model":"m2"}`
	for _, c := range []struct {
		config          string
		status, charged int
	}{
		{`"limits":[` + numbered(64, perModel) + `]`, 200, 64},
		{`"limits":[` + numbered(65, perModel) + `]`, 403, 0},
		{`"limits":[` + numbered(65, perModel) + `],"shadow":true`, 200, 0},
		{`"limits":[` + numbered(65, perModel+`,"shadow":true`) + `,{"name":"all","rpd":9}]`, 200, 1},
	} {
		h := start(t, host.Config{Workers: 1, Plugin: "{" + c.config + "}"})
		expect(t, h.Do(post(chatURL, "k", twoModels), nil), c.status)
		if got := h.Metric("llmlimit_used_total", "meter=requests"); got != int64(c.charged) {
			t.Errorf("%d limits were charged, want %d", got, c.charged)
		}
	}

	// A body that is too large to hold is in doubt only until it names its model.
	h := start(t, host.Config{Workers: 1, Plugin: `{"limits":[` + numbered(1000, perModel) + `]}`})
	large := post(chatURL, "k", prompt("m7", 1_200_000, ""))
	expect(t, h.Do(large, nil), 200)
	expect(t, h.Do(large, nil), 429, "x-llmlimit-reason", "l7:rpd")
	expect(t, h.Do(post(chatURL, "k", prompt("m8", 1, "")), nil), 200)
}

func TestWavesOfOpenCallsLeaveMemoryFlat(t *testing.T) {
	h := start(t, host.Config{})
	for range 12 {
		together(h, 1000, chat("k"), slow(usage(1, 1), time.Second))
	}
	expectWithin(t, h, 40<<20, "12 waves of 1,000 calls")
}
