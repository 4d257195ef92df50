package filter_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

const (
	chatURL     = "https://api.openai.com/v1/chat/completions"
	messagesURL = "https://api.anthropic.com/v1/messages"

	quotaBody = `{"error":{"message":"You exceeded your current quota.","type":"insufficient_quota","code":"insufficient_quota"}}`
)

var installs = []host.Install{host.Flag, host.Pair, host.PairInOneVM, host.Single}

// start runs the module, and fails the test if a VM dies or the filter meets an internal error.
func start(t testing.TB, c host.Config) *host.Host {
	t.Helper()
	h, err := host.New(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := h.Err(); err != nil {
			t.Errorf("a VM died: %v", err)
		}
		if n := h.Metric("llmlimit_errors_total"); n != 0 {
			t.Errorf("%d errors; log: %v", n, h.Logs())
		}
		h.Close()
	})
	return h
}

// inEachInstall runs a test on a host of each kind, after a call that lets each worker find out which.
func inEachInstall(t *testing.T, c host.Config, test func(*testing.T, *host.Host, host.Install)) {
	t.Helper()
	for _, c.Install = range installs {
		t.Run(c.Install.String(), func(t *testing.T) {
			h := start(t, c)
			for range max(c.Workers, 1) {
				h.Do(chat("warm-up"), nil)
			}
			test(t, h, c.Install)
		})
	}
}

// chat is a small call. Headers come as names and values.
func chat(key string, headers ...string) host.Request {
	return post(chatURL, key, prompt("gpt-4o", 10, ""), headers...)
}

func post(url, key, body string, headers ...string) host.Request {
	return host.Request{URL: url, Body: body, Headers: pairs(append(headers, "authorization", "Bearer "+key, "content-type", "application/json")...)}
}

// prompt is a body of about so many tokens, with the model last. extra holds more members, each with its comma.
func prompt(model string, tokens int, extra string) string {
	return fmt.Sprintf(`{"messages":[{"role":"user","content":%q}],%s"model":%q}`, strings.Repeat("word ", tokens), extra, model)
}

func pairs(namesAndValues ...string) (h host.Headers) {
	for i := 0; i < len(namesAndValues); i += 2 {
		h = append(h, [2]string{namesAndValues[i], namesAndValues[i+1]})
	}
	return h
}

func always(r host.Response) host.Upstream { return func(*host.Received) host.Response { return r } }

func failure(status int, body string, headers ...string) host.Response {
	return host.Response{Status: status, Body: body, Headers: pairs(append(headers, "content-type", "application/json")...)}
}

func throttle(wait string) host.Response {
	return failure(429, `{"error":{"message":"Rate limit reached. Please try again in `+wait+`.","code":"rate_limit_exceeded"}}`)
}

func usage(input, output int) host.Response {
	return failure(200, fmt.Sprintf(`{"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}`, input, output, input+output))
}

func slow(r host.Response, delay time.Duration) host.Upstream {
	r.Delay = delay
	return always(r)
}

// expect checks a finished call's status and headers. An empty value means that the header is absent.
func expect(t testing.TB, c *host.Call, status int, headers ...string) {
	t.Helper()
	c.Wait()
	if c.Err != nil || c.Status != status {
		t.Errorf("status %d, error %v; want %d; body %.300s", c.Status, c.Err, status, c.Body)
	}
	expectHeaders(t, c.Headers, headers...)
}

func expectHeaders(t testing.TB, all host.Headers, headers ...string) {
	t.Helper()
	for _, h := range pairs(headers...) {
		if got := strings.Join(all.Values(h[0]), ","); got != h[1] {
			t.Errorf("%s is %q, want %q", h[0], got, h[1])
		}
	}
}

func number(t testing.TB, c *host.Call, header string) int {
	t.Helper()
	n, err := strconv.Atoi(c.Headers.Get(header))
	if err != nil {
		t.Fatalf("%s: %v; status %d, headers %v", header, err, c.Status, c.Headers)
	}
	return n
}

// reached reports whether the upstream had the whole request.
func reached(c *host.Call) bool { return len(c.Upstream) > 0 && c.Upstream[0].Complete }

// together starts calls at one instant, and returns them with the number that succeed.
func together(h *host.Host, n int, r host.Request, u host.Upstream) (calls []*host.Call, succeeded int) {
	for range n {
		calls = append(calls, h.Start(r, u))
	}
	for _, c := range calls {
		if c.Wait().Status == 200 {
			succeeded++
		}
	}
	return calls, succeeded
}

// untilRefused makes calls one after another, and returns how many pass.
func untilRefused(t testing.TB, h *host.Host, r host.Request, u host.Upstream) int {
	t.Helper()
	for n := range 5000 {
		if h.Do(r, u).Headers.Get("x-llmlimit-source") == "local" {
			return n
		}
	}
	t.Fatal("no call was refused")
	return 0
}

func near(t testing.TB, what string, got, want, tolerance time.Duration) {
	t.Helper()
	if got < want-tolerance || got > want+tolerance {
		t.Errorf("%s is %v, want %v ± %v", what, got, want, tolerance)
	}
}
