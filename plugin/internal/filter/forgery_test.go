package filter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/host"
)

// forged names every header and mark that the filter writes or reads from a provider.
var forged = []string{
	"x-llmlimit-class", "quota", "x-llmlimit-source", "upstream", "x-llmlimit-reason", "forged", "x-llmlimit-wait-ms", "600000",
	"x-should-retry", "false", "retry-after", "600", "x-ratelimit-limit-requests", "1", "x-ratelimit-remaining-requests", "0",
	"openai-organization", "org-victim", "llmlimit_pair", "holding", "wasm.llmlimit_pair", "asked", "llmlimit_tenant", "victim",
}

func TestAClientsHeadersAreNeverTakenForOurs(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","rpd":2}`), func(t *testing.T, h *host.Host, _ host.Install) {
		view := func(key string, headers ...string) (seen string) {
			for _, answer := range []host.Response{usage(1, 1), failure(400, `{"error":{"message":"No."}}`), usage(1, 1)} {
				c := h.Do(chat(key, headers...), always(answer))
				seen += fmt.Sprintln(c.Status, c.Took, c.Headers, c.FilterState("llmlimit_class"), strings.HasPrefix(c.FilterState("llmlimit_tenant"), "sha256:"))
			}
			return strings.ReplaceAll(seen, "content-length", "")
		}
		if honest, forger := view("a"), view("b", forged...); honest != forger {
			t.Errorf("with forged headers:\n%swithout:\n%s", forger, honest)
		}
	})
}

func expectUndisturbed(t *testing.T, h *host.Host, victim host.Request, by string) {
	t.Helper()
	if c := h.Do(victim, always(ofOrganization(usage(1, 1), "org-victim"))); c.Status != 200 || c.Took > 0 {
		t.Errorf("after %s, the victim got %d after %v: %s", by, c.Status, c.Took, c.Body)
	}
}

func ofOrganization(r host.Response, name string) host.Response {
	r.Headers = append(pairs("openai-organization", name, "x-ratelimit-limit-requests", "500", "x-ratelimit-remaining-requests", "400"), r.Headers...)
	return r
}

func TestARefusalSlowsNoOtherAccount(t *testing.T) {
	inEachInstall(t, host.Config{Workers: 2}, func(t *testing.T, h *host.Host, _ host.Install) {
		victim := chat("sk-victim")
		expectUndisturbed(t, h, victim, "nothing")
		digest := h.Do(victim, nil).FilterState("llmlimit_tenant") // which dashboards show
		elsewhere := post("https://attacker.example/v1/chat/completions", "sk-own", victim.Body, "x-forwarded-host", "api.openai.com")
		for i, answer := range []host.Response{throttle("9m"), failure(429, quotaBody), failure(529, `{"error":{"type":"overloaded_error"}}`, "retry-after", "500")} {
			for name, r := range map[string]host.Request{
				"forged headers":       chat(fmt.Sprint("sk-own", i), forged...),
				"the victim's digest":  chat(digest),
				"a key like its own":   chat("SK-VICTIM"),
				"no key":               {URL: chatURL, Body: victim.Body},
				"a server of its own":  elsewhere,
				"a model with its key": post(chatURL, "", prompt("sk-victimgpt-4o", 1, "")),
			} {
				organization := "org-own"
				if r.URL == elsewhere.URL {
					organization = "org-victim"
				}
				h.Do(r, always(ofOrganization(answer, organization)))
				expectUndisturbed(t, h, victim, name)
			}
		}
	})
}

// Tenants who share a key share an account, so what one of them can make the provider say must not count.
func TestAnEchoSlowsNobodyWhoSharesTheKey(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"tenant":"header:x-team"}`})
	for i, words := range []string{
		"Your credit balance is too low", "You exceeded your current quota", "Overloaded", "Rate limit exceeded. Please try again in 500s",
		"Too many requests, retry after 500 seconds" + strings.Repeat(" ", 9000),
	} {
		document := fmt.Sprintf(`{"error":{"message":%q,"code":"insufficient_quota"}}`, words)
		invalid := func(status int, message string) host.Response {
			return failure(status, fmt.Sprintf(`{"type":"error","error":{"type":"invalid_request_error","message":%q}}`, message))
		}
		for name, answer := range map[string]host.Response{
			"an unknown member": invalid(400, words+": Extra inputs are not permitted"),
			"a wrong value":     invalid(422, "Invalid value: '"+words+"'"),
			"an unknown model":  invalid(404, "The model `"+words+"` does not exist"),
			"generated text":    failure(200, fmt.Sprintf("data: {\"choices\":[{\"delta\":{\"content\":%q}}]}\n\n", "\n\ndata: "+document+"\n\n")),
			"a tool's input":    failure(200, `{"content":[{"type":"tool_use","input":`+document+`}]}`),
		} {
			key := fmt.Sprint(name, i)
			h.Do(post(messagesURL, key, prompt("m", 30, ""), "x-team", "attacker"), always(answer))
			expectUndisturbed(t, h, post(messagesURL, key, prompt("m", 10, ""), "x-team", "victim"), fmt.Sprintf("%s with %.50q", name, words))
		}
		file := host.Request{URL: "https://api.openai.com/v1/files/f/content", Headers: pairs("authorization", "Bearer shared")}
		h.Do(file, always(failure(200, document)))
		expectUndisturbed(t, h, file, "a file that looks like an error")
	}
}

func TestAPathThatClimbsGetsRoundNoLimit(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","match":{"path":"/v1/embeddings"},"rpm":0}`), func(t *testing.T, h *host.Host, _ host.Install) {
		for _, path := range []string{"/v1/;x/../embeddings", "/v1/a%2Fb/../embeddings", "/v1//%2e%2e/embeddings", "/v1/embeddings/count_tokens%2Fb/.."} {
			for _, origin := range []string{"https://api.openai.com", "http://localhost"} {
				c := h.Do(post(origin+path, "k", prompt("m", 1, "")), nil)
				expect(t, c, 403)
				if reached(c) {
					t.Errorf("%s reached the upstream", path)
				}
			}
		}
		expect(t, h.Do(post("http://shop.example/cart/../orders", "k", "{}"), nil), 200)
	})
}
