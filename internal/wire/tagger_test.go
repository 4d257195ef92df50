package wire

import (
	"bytes"
	"strings"
	"testing"
)

const testTag, neededText, preferredText = Tag(0x0123abcd), "-llmh0123abcd", "-llms0123abcd"

// marked writes tags in place of <h> and <s>, and unmarked nothing.
var marked, unmarked = strings.NewReplacer("<h>", neededText, "<s>", preferredText), strings.NewReplacer("<h>", "", "<s>", "")

func tagged(pieces ...[]byte) (out []byte) {
	tagger := Tagger{Tag: testTag}
	feed(func(p []byte) { out = tagger.Append(out, p) }, pieces)
	return out
}

// These have the members of the types in OpenAI's, Anthropic's and Google's Python SDKs.
var taggedAnswers = []string{
	`{"id":"resp_1<h>","previous_response_id":"resp_0<h>","conversation":{"id":"conv_1<h>"},"prompt":{"id":"pmpt_1"},"metadata":{"file_id":"file-1"},"output":[` +
		`{"id":"rs_1<h>","encrypted_content":"gAAA==<h>"},{"id":"fc_1<s>","call_id":"call_1","name":"a/b","arguments":"{\"id\":\"resp_2\"}"},` +
		`{"id":"msg_1<s>","content":[{"text":"resp_1","annotations":[{"container_id":"cntr_1<h>","file_id":"cfile_1<h>"}]}]}]}`,
	"event: response.created\ndata: {\"response\":{\"id\":\"resp_1<h>\"}}\n\ndata: {\"item\":{\"id\":\"msg_1<s>\"}}\n\n" +
		"data: {\"item_id\":\"msg_1<s>\",\"delta\":\"\\\\\"}\n\ndata: {\"name\":\"server/tool\"}\n\ndata: [DONE]\n\n",
	`{"object":"list","data":[{"id":"msg_1<s>"}],"first_id":"msg_1<s>","last_id":"msg_1<s>"}`,
	`{"data":[{"id":"file-1<h>","filename":"file-a.txt"}],"last_id":"file-1<h>"}`,
	`{"id":"vs_1<h>","name":"docs/2026"}`,
	`{"id":"batch_1<h>","input_file_id":"file-1<h>","output_file_id":"file-2<h>","error_file_id":null,"custom_id":"batch_7"}`,
	`{"id":"msgbatch_1<h>","results_url":null}`,
	`{"id":"v1_Chd<h>","outputs":[{"type":"function_call","id":"gth23","arguments":{"id":"file-1"}},{"result":{"data":{"id":"42"}}}]}`,
	"data: {\"interaction\":{\"id\":\"v1_Chd<h>\"},\"event_id\":\"e1\"}\n\ndata: {\"interaction_id\":\"v1_Chd<h>\"}\n\n",
	`{"name":"batches/1<h>","response":{"inlinedResponses":[{"response":{"functionCall":{"args":{"file_id":"file-1"}},"data":{"id":"7"}}}]}}`,
	`{"name":"cachedContents/1<h>","model":"models/g"}`,
	`{"id":"` + strings.Repeat("a", 300) + ` b"}`,
}

func TestTagsOnRealAnswers(t *testing.T) {
	answers := map[string]string{
		`{"results_url":"https://api.anthropic.com/v1/messages/batches/msgbatch_1/results"}`: `{"results_url":"/v1/messages/batches/msgbatch_1<h>/results"}`,
	}
	for _, answer := range append(taggedAnswers, `{"results_url":"/v1/`+strings.Repeat("a", 300)+`/results"}`) {
		answers[unmarked.Replace(answer)] = answer
	}
	for answer, want := range answers {
		for pieces := range splits([]byte(answer)) {
			if got := string(tagged(pieces...)); got != marked.Replace(want) {
				t.Fatalf("in %d pieces:\n got %s\nwant %s", len(pieces), got, marked.Replace(want))
			}
		}
	}
}

func TestTagsComeOffPaths(t *testing.T) {
	for _, path := range []string{"/v1/responses/resp_1<h>", "/v1/conversations/conv_1<h>/items/msg_1<s>?after=msg_2<s>&limit=1", "/v1beta/batches/1<h>:cancel", "/v1/items/msg_1<s>"} {
		got, tags := UntagPath(marked.Replace(path))
		if got != unmarked.Replace(path) || tags.Needed != testTag || tags.Conflict {
			t.Errorf("%s: got %s with %+v", path, got, tags)
		}
	}
	for _, path := range []string{"/my-llm", "/a-llmh0123abcdef", "/a-llmx0123abcd", "/a-llmh0123abcg/b"} {
		if got, tags := UntagPath(path); got != path || tags.Count != 0 {
			t.Errorf("%s: got %s with %+v", path, got, tags)
		}
	}
}

// stateDocument is dense in the names and ids that a Tagger looks for.
func (g generator) stateDocument(depth int) string {
	return "{" + g.list(func() string {
		value := g.pick(g.text(), `"`+g.pick("resp_", "msg_", "file-", "batches/", "a-llm", strings.Repeat("x", 250))+g.text()[1:], "1")
		if depth > 0 {
			value = g.pick(value, g.stateDocument(depth-1), "["+g.stateDocument(depth-1)+","+value+"]")
		}
		return g.member(g.pick("id", "id", "file_id", "encrypted_content", "data", "response", "name", "metadata", "text"), value)
	}) + "}"
}

func TestTagsComeOffExactly(t *testing.T) {
	total := 0
	for seed := range 3000 {
		g := seeded(seed)
		answer := []byte(g.stateDocument(3))
		out := tagged(answer)
		if split := tagged(g.cut(answer)...); !bytes.Equal(split, out) {
			t.Fatalf("seed %d: whole it gives %s, and split %s", seed, out, split)
		}
		survey := SurveyBody(out, nil)
		if back, ok := survey.Edit(nil, out, ""); !ok || !bytes.Equal(back, answer) {
			t.Fatalf("seed %d: %s came back as %s", seed, answer, back)
		}
		total += int(survey.Tags.Count)
	}
	if total < 500 {
		t.Errorf("only %d tags were made", total)
	}
}

func FuzzTagger(f *testing.F) {
	for i, answer := range taggedAnswers {
		f.Add([]byte(unmarked.Replace(answer)), i)
	}
	withoutTags := strings.NewReplacer(neededText, "", preferredText, "")
	f.Fuzz(func(t *testing.T, answer []byte, seed int) {
		out := tagged(answer)
		if split := tagged(seeded(seed).cut(answer)...); !bytes.Equal(split, out) {
			t.Fatalf("whole it gives %q, and split %q", out, split)
		}
		if !containsAny(string(answer), "results_url", "-llm") && withoutTags.Replace(string(out)) != string(answer) {
			t.Fatalf("more than tags changed: %q", out)
		}
		if path, tags := UntagPath(string(answer)); len(answer)-len(path) != int(tags.Count)*tagLength {
			t.Fatalf("as a path it became %q, with %+v", path, tags)
		}
	})
}
