package filter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/host"
)

const equalUpstreams = `{"name":"a","url":"https://a.example/v1","key_env":"PTU_KEY"},
	{"name":"b","url":"https://b.example/v1","key_env":"EAST_KEY","model":"b-model"},{"name":"c","url":"https://c.example/v1","key_env":"OPENAI_KEY"}`

// storing answers with ids that name the host, and with 404 if the request has another host's id, or a tag.
func storing(r *host.Received) host.Response {
	name, request := r.Host[:1], r.Path+r.Body
	if strings.Contains(request, "-llm") || strings.Count(request, "made_by_") != strings.Count(request, "made_by_"+name) {
		return failure(404, `{"error":{"message":"Not found."}}`)
	}
	body := `{"id":"resp_made_by_X","metadata":{"file_id":"file-mine"},"output":[{"id":"rs_made_by_X","encrypted_content":"made_by_X=="},{"id":"msg_1","text":"say \"id\":\"resp_1\""}]}`
	if strings.Contains(request, "/files") {
		body = `{"id":"file-made_by_X"}`
	}
	answer := failure(200, strings.ReplaceAll(body, "X", name))
	if strings.Contains(request, `"stream":true`) {
		answer = host.Response{Headers: pairs("content-type", "text/event-stream"), Chunks: host.Split(`data: {"type":"response.completed","response":`+answer.Body+"}\n\n", 7)}
	}
	return answer
}

func TestStoredStateIsFoundThroughAnotherReplica(t *testing.T) {
	config := pooled(equalUpstreams, "")
	inEditingInstalls(t, config, func(t *testing.T, h *host.Host) {
		other, makers := start(t, config), map[string]bool{}
		for i := range 24 {
			first := h.Do(post(gatewayURL+"/responses", teamKey, fmt.Sprintf(`{"model":"m","input":"Hi","stream":%t}`, i%2 == 0)), storing)
			maker, made := upstreamOf(first), gjson.Parse(strings.TrimPrefix(first.Body, "data: "))
			if i%2 == 0 {
				made = made.Get("response")
			}
			makers[maker] = true
			if made.Get("metadata.file_id").Str != "file-mine" || made.Get("output.1.text").Str != `say "id":"resp_1"` {
				t.Fatalf("the caller's own text was changed: %s", first.Body)
			}
			id := made.Get("id").Str
			poll := post(gatewayURL+"/responses/"+id, teamKey, "")
			poll.Method = "GET"
			for _, r := range []host.Request{
				post(gatewayURL+"/responses", teamKey, `{"input":"More","previous_response_id":"`+id+`","model":"m"}`),
				post(gatewayURL+"/responses", teamKey, `{"model":"m","input":[{"encrypted_content":`+made.Get("output.0.encrypted_content").Raw+`},{"content":"`+strings.Repeat("word ", 20_000)+`"}]}`),
				post(gatewayURL+"/responses", teamKey, `{"model":"m","input":[{"type":"item_reference","id":`+made.Get("output.1.id").Raw+`}]}`),
				post(gatewayURL+"/responses/"+id+"/cancel", teamKey, ""), poll,
			} {
				expect(t, other.Do(r, storing), 200, "x-llmlimit-upstream", maker)
				expect(t, h.Do(r, storing), 200, "x-llmlimit-upstream", maker)
			}
		}
		if len(makers) != 3 {
			t.Errorf("the conversations began at %v only", makers)
		}
	})
}

func TestABatchGoesWhereItsFileIs(t *testing.T) {
	inEditingInstalls(t, pooled(equalUpstreams, ""), func(t *testing.T, h *host.Host) {
		upload := host.Request{URL: gatewayURL + "/files", Body: "--x\r\n\r\n{}\r\n--x--", Headers: pairs("authorization", "Bearer "+teamKey, "content-type", "multipart/form-data; boundary=x")}
		expect(t, h.Do(upload, byHost(map[string]host.Response{"a": throttle("5s")})), 429, "x-llmlimit-upstream", "a", "x-should-retry", "true")
		file := h.Do(upload, storing)
		batch := post(gatewayURL+"/batches", teamKey, `{"input_file_id":`+gjson.Get(file.Body, "id").Raw+`}`)
		expect(t, h.Do(batch, storing), 200, "x-llmlimit-upstream", upstreamOf(file))
	})
}

func TestStateThatCannotBeReachedGetsAClearError(t *testing.T) {
	h := start(t, pooled(equalUpstreams, ""))
	ids := map[string]string{}
	for len(ids) < 3 {
		c := h.Do(post(gatewayURL+"/responses", teamKey, `{"model":"m","input":"Hi"}`), storing)
		ids[upstreamOf(c)] = gjson.Get(c.Body, "id").Str
	}
	continuing := func(id, more string) host.Request {
		return post(gatewayURL+"/responses", teamKey, `{"model":"m","previous_response_id":"`+id+`"`+more+`}`, "user-agent", pythonSDK)
	}
	expect(t, h.Do(continuing(ids["b"], `,"conversation":"`+ids["c"]+`"`), storing), 400, "x-llmlimit-reason", "state_conflict")
	expect(t, h.Do(continuing("resp_1-llmh00000007", ""), storing), 404, "x-llmlimit-reason", "state_unknown")
	for range 10 {
		expect(t, h.Do(continuing("resp_from_before_the_pool", ""), storing), 200, "x-llmlimit-upstream", "a")
	}
	for range 3 { // it is never failed over
		expect(t, h.Do(continuing(ids["c"], ""), always(failure(429, quotaBody))), 429, "x-llmlimit-upstream", "c", "x-should-retry", "false")
	}
}

func TestCallsThatShareAnOpeningPreferOneUpstream(t *testing.T) {
	replicas, used := []*host.Host{start(t, pooled(equalUpstreams, "")), start(t, pooled(equalUpstreams, ""))}, map[string]int{}
	for conversation := range 60 {
		messages, extra := fmt.Sprintf(`{"role":"user","content":"%d %s"}`, conversation, strings.Repeat("word ", 1200)), ""
		var first string
		for turn := range 4 {
			if conversation%2 == 0 {
				messages, extra = fmt.Sprintf(`{"role":"user","content":"%d"}`, turn), fmt.Sprintf(`"prompt_cache_key":"k%d",`, conversation)
			}
			name := upstreamOf(replicas[turn%2].Do(post(gatewayURL+"/chat/completions", teamKey, `{`+extra+`"messages":[`+messages+`],"model":"m"}`), nil))
			if turn == 0 {
				first = name
				used[name]++
			} else if name != first {
				t.Fatalf("conversation %d moved from %s to %s", conversation, first, name)
			}
			messages += `,{"role":"assistant","content":"Yes."},{"role":"user","content":"More."}`
		}
	}
	if used["a"] < 10 || used["b"] < 10 || used["c"] < 10 {
		t.Errorf("the conversations went to %v", used)
	}
}

func TestAContainerStaysWithTheUpstreamThatMadeIt(t *testing.T) {
	h := start(t, pooled(strings.ReplaceAll(equalUpstreams, "/v1", ""), ""))
	const tools = `"model":"m","max_tokens":9,"tools":[{"type":"code_execution_20250825"}],"messages":[]`
	made := failure(200, `{"id":"msg_1","container":{"id":"container_1"},"content":[{"input":{"file_id":"file_mine"}},{"content":[{"file_id":"file_2"}]}]}`)
	for range 10 {
		first := h.Do(post(gatewayURL+"/messages", teamKey, `{`+tools+`}`), always(made))
		answer := gjson.Parse(first.Body)
		if answer.Get("id").Str != "msg_1" || answer.Get("content.0.input.file_id").Str != "file_mine" {
			t.Fatalf("too much was tagged: %s", first.Body)
		}
		next := h.Do(post(gatewayURL+"/messages", teamKey, `{`+tools+`,"container":`+answer.Get("container.id").Raw+`}`), nil)
		download := post(gatewayURL+"/files/"+answer.Get("content.1.content.0.file_id").Str+"/content", teamKey, "", "anthropic-version", "1")
		download.Method = "GET"
		for _, c := range []*host.Call{next, h.Do(download, nil)} {
			expect(t, c, 200, "x-llmlimit-upstream", upstreamOf(first))
		}
		if !strings.HasSuffix(next.Upstream[0].Body, `"container":"container_1"}`) {
			t.Errorf("the upstream got %s", next.Upstream[0].Body)
		}
	}
}
