package filter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/host"
)

func usedVendorKey(c *host.Call) bool {
	return len(c.Upstream) > 0 && strings.Contains(fmt.Sprint(c.Upstream[0].Headers), "0123456789")
}

func TestNoSpellingOfAPathTakesAVendorKeyPastThePool(t *testing.T) {
	const tag = "-llmh00000000"
	for _, upstream := range []string{"https://api.openai.com/v1", "https://generativelanguage.googleapis.com"} {
		h := start(t, pooled(`{"name":"a","url":"`+upstream+`","key_env":"OPENAI_KEY"}`, ""))
		for _, path := range []string{
			"/v1beta/models/dear:generateContent" + tag, "/v1/chat/completions" + tag, "/v1/organization/admin_api_keys?x=" + tag,
			"/openai/deployments/m/chat/completions?x=/deployments/", "/Deployments/m/v1/chat/completions",
		} {
			c := h.Do(post("http://llm.internal"+path, teamKey, prompt("dear", 1, "")), nil)
			if usedVendorKey(c) && (gjson.Get(c.Upstream[0].Body, "model").Str != "m" || strings.Contains(c.Upstream[0].Path, "dear")) {
				t.Errorf("%s went to %s with %s", path, c.Upstream[0].Path, c.Upstream[0].Body)
			}
		}
	}
}

func TestATeamKeyBesideTheCallersOwnGoesNoFurther(t *testing.T) {
	h := start(t, pooled(threeUpstreams, ""))
	c := h.Do(post(chatURL+"?key="+teamKey, "sk-own", prompt("other", 1, ""), "x-api-key", teamKey), nil)
	expectHeaders(t, sentHeaders(c), "authorization", "Bearer sk-own", "x-api-key", "", ":path", "/v1/chat/completions")
}

func TestOneCallersSpentKeyMovesNobodyElse(t *testing.T) {
	h := start(t, pooled(`{"name":"own","url":"https://api.openai.com/v1"},{"name":"local","url":"http://127.0.0.1:1/v1","tier":2}`, ""))
	call := func(key string) host.Request { return post(chatURL, key, prompt("m", 1, "")) }
	expect(t, h.Do(call("sk-poor"), always(failure(429, quotaBody))), 429, "x-llmlimit-upstream", "own")
	rich, poor := h.Do(call("sk-rich"), nil), h.Do(call("sk-poor"), nil)
	expectHeaders(t, sentHeaders(rich), ":authority", "api.openai.com", "authorization", "Bearer sk-rich")
	expectHeaders(t, sentHeaders(poor), ":authority", "127.0.0.1:1", "authorization", "")
}

func TestOnlyARejectionOfTheKeyItselfIsFailedOver(t *testing.T) {
	for _, c := range []struct {
		status        int
		message, want string
	}{
		{400, "API key not valid. Please pass a valid API key.", "true"},
		{403, "Authentication failed: Please make sure your API Key is valid.", "true"},
		{400, "Unknown name API key not valid", ""},
	} {
		inEditingInstalls(t, pooled(threeUpstreams, ""), func(t *testing.T, h *host.Host) {
			expectHeaders(t, h.Do(teamChat(), always(failure(c.status, `{"error":{"message":"`+c.message+`"}}`))).Headers, "x-should-retry", c.want)
		})
	}
}

func TestACallThatNoPoolTakesKeepsItsRetriesInTheProxy(t *testing.T) {
	inEditingInstalls(t, pooled(threeUpstreams, `,"retry":{"attempts":2}`), func(t *testing.T, h *host.Host) {
		if n := len(h.Do(chat("sk-own"), always(throttle("1s"))).Upstream); n != 3 {
			t.Errorf("%d attempts, want 3", n)
		}
	})
}

func TestTheCallersOwnDataNeitherPinsACallNorLosesItsTags(t *testing.T) {
	h := start(t, pooled(equalUpstreams, ""))
	const own = `"metadata":{"parent":"resp_1-llmh00000007"},"messages":[{"content":[{"input":{"file_id":"1AbC"}}]}]`
	c := h.Do(post(gatewayURL+"/chat/completions", teamKey, `{`+own+`,"model":"m"}`), always(failure(429, quotaBody)))
	expect(t, c, 429, "x-should-retry", "true")
	if !strings.Contains(c.Upstream[0].Body, own) {
		t.Errorf("the upstream got %s", c.Upstream[0].Body)
	}
}

func TestAStoredChatIsFoundAgain(t *testing.T) {
	h := start(t, pooled(equalUpstreams, ""))
	for range 10 {
		made := h.Do(post(gatewayURL+"/chat/completions", teamKey, prompt("m", 1, `"store":true,`)), always(failure(200, `{"id":"chatcmpl-1"}`)))
		fetch := post(gatewayURL+"/chat/completions/"+gjson.Get(made.Body, "id").Str, teamKey, "")
		fetch.Method = "GET"
		expectHeaders(t, sentHeaders(h.Do(fetch, nil)), ":path", "/v1/chat/completions/chatcmpl-1", "x-llmlimit-upstream", upstreamOf(made))
	}
}
