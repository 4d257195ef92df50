package cases

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// answer describes what the upstream sends. With no body and no events, a success is made.
type answer struct {
	status     int
	headers    host.Headers
	body       string
	hasBody    bool
	events     []string
	usage      *usage
	delay, gap time.Duration
	disconnect bool
}

// usage has parts that do not overlap.
type usage struct{ input, cacheRead, cacheWrite, output, reasoning int }

// refusals holds an answer of each class that means the same from any provider.
var refusals = map[string]struct {
	status  int
	message string
}{
	"throttle":     {429, "Rate limit reached."},
	"acceleration": {429, "Your request rate increased too quickly."},
	"quota":        {402, "Insufficient balance."},
	"overload":     {503, "The service is overloaded."},
	"oversize":     {429, "Request too large for this model's tokens per minute."},
}

func readAnswers(n node) (answers []answer) {
	for _, item := range someItems(n) {
		answers = append(answers, readAnswer(item))
	}
	return answers
}

func readAnswer(n node) answer {
	contents := []string{"refuse", "body", "events", "usage"}
	f := n.Members(append(contents, "status", "headers", "delay", "gap", "disconnect")...)
	if given := slices.DeleteFunc(contents, func(key string) bool { return !f[key].Given() }); len(given) > 1 {
		f[given[1]].Fail("cannot go with %s, as each gives the whole body", given[0])
	}
	a := answer{headers: readHeaders(f["headers"], nil)}
	if class := f["refuse"]; class.Given() {
		r := refusals[choice(class, slices.Sorted(maps.Keys(refusals))...)]
		a.status, a.body, a.hasBody = r.status, `{"error":{"message":`+jsonText(r.message)+`}}`, true
	}
	if body := f["body"]; body.Given() {
		a.body, a.hasBody = bodyOf(body), true
	}
	for _, event := range someItems(f["events"]) {
		a.events = append(a.events, bodyOf(event))
	}
	setCount(&a.status, f["status"], 200, 599)
	if f["usage"].Given() {
		a.usage = readUsage(f["usage"])
		if a.status >= 300 {
			f["usage"].Fail("only a success reports usage")
		}
	}
	setDuration(&a.delay, f["delay"], maxDelay)
	setDuration(&a.gap, f["gap"], maxDelay)
	setSwitch(&a.disconnect, f["disconnect"])
	return a
}

func readUsage(n node) *usage {
	u := &usage{}
	parts := map[string]*int{"input": &u.input, "cache_read": &u.cacheRead, "cache_write": &u.cacheWrite, "output": &u.output, "reasoning": &u.reasoning}
	names := slices.Sorted(maps.Keys(parts))
	f := n.Members(names...)
	for _, name := range names {
		setCount(parts[name], f[name], 0, maxTokens)
	}
	return u
}

// serverSentEvent frames data, unless it is already framed.
func serverSentEvent(text string) string {
	text = strings.TrimRight(text, "\n")
	if !strings.HasPrefix(text, "data:") && !strings.HasPrefix(text, "event:") && !strings.HasPrefix(text, ":") {
		text = "data: " + strings.ReplaceAll(text, "\n", "\ndata: ")
	}
	return text + "\n\n"
}

func (a *answer) size() int { return len(a.body) + len(strings.Join(a.events, "")) }

// build returns the response to r.
func (a answer) build(r *request) host.Response {
	switch {
	case r.isSocket():
		return a.buildTurn(r)
	case r.isGRPC():
		return a.buildGRPC(r)
	}
	response := host.Response{Status: a.status, Headers: a.headers, Body: a.body, Delay: a.delay, Gap: a.gap, Abort: a.disconnect}
	for _, event := range a.events {
		response.Chunks = append(response.Chunks, serverSentEvent(event))
	}
	silent := a.status >= 300 || a.status == 204 || a.disconnect && a.status == 0 && a.usage == nil
	if !a.hasBody && a.events == nil && !silent {
		u := a.usageFor(r)
		if r.streams() {
			response.Chunks = u.events()
		} else {
			response.Body = `{"choices":[{"message":` + u.message() + `}],"usage":` + u.json() + `}`
		}
	}
	contentType := "application/json"
	response.Chunked = response.Chunks != nil
	if response.Chunked {
		contentType = "text/event-stream"
	}
	if a.headers.Values("content-type") == nil && (response.Chunked || response.Body != "") {
		response.Headers = append(slices.Clip(a.headers), [2]string{"content-type", contentType})
	}
	return response
}

func (a answer) usageFor(r *request) *usage {
	return cmp.Or(a.usage, &usage{input: r.inputTokens, output: min(defaultTokens, cmp.Or(r.maxTokens, defaultTokens))})
}

// json is in the shape of Chat Completions. The filter reads that from any endpoint.
func (u *usage) json() string {
	prompt, completion := u.input+u.cacheRead+u.cacheWrite, u.output+u.reasoning
	return jsonText(map[string]any{
		"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion,
		"prompt_tokens_details":     map[string]int{"cached_tokens": u.cacheRead, "cache_write_tokens": u.cacheWrite},
		"completion_tokens_details": map[string]int{"reasoning_tokens": u.reasoning},
	})
}

func (u *usage) events() []string {
	return []string{
		serverSentEvent(`{"choices":[{"delta":` + u.message() + `}]}`),
		serverSentEvent(`{"choices":[],"usage":` + u.json() + `}`),
		serverSentEvent("[DONE]"),
	}
}

// message has no text if no output is reported, or the filter would estimate some.
func (u *usage) message() string {
	if u.output == 0 {
		return `{"role":"assistant","content":""}`
	}
	return `{"role":"assistant","content":"Hello."}`
}
