package wire

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

var multipartHeaders = Headers{{"content-type", "multipart/form-data; boundary=b"}}

// formOf takes each part's disposition and value.
func formOf(parts ...string) (form string) {
	for i := 0; i < len(parts); i += 2 {
		form += "--b\r\nContent-Disposition: form-data; " + parts[i] + "\r\n\r\n" + parts[i+1] + "\r\n"
	}
	return form + "--b--\r\n"
}

// edits has bodies, and what each becomes for the model "new".
var edits = [][2]string{
	{` { }`, ` {"model":"new" }`},
	{`{"a":"r<h>"}`, `{"model":"new","a":"r"}`},
	{`{"a":"r<h>", "mod\u0065l" : "" ,"b":["m<s>",{"model":"x"}]}`, `{"a":"r", "mod\u0065l" : "new" ,"b":["m",{"model":"x"}]}`},
	{`{"model":"old<h>"}`, `{"model":"new"}`},
	{`{"model":"m","a":"see r<h>","b":"see \"r<h>","c":"\"r<h>\""}`, `{"model":"new","a":"see r<h>","b":"see \"r<h>","c":"\"r<h>\""}`},
	{formOf(`name="model"`, "old", `name="f"; filename="a"`, "r<h>"), formOf(`name="model"`, "new", `name="f"; filename="a"`, "r<h>")},
	{formOf(`name=video`, "v<h>", `name=model`, "old"), formOf(`name=video`, "v", `name=model`, "new")},
	{formOf(`name="video[id]"`, "v<h>", `name="model"; filename="a"`, "x"), formOf(`name="video[id]"`, "v", `name="model"; filename="a"`, "x")},
}

func TestEdits(t *testing.T) {
	for _, c := range edits {
		body := []byte(marked.Replace(c[0]))
		survey := SurveyBody(body, multipartHeaders)
		if got, ok := survey.Edit(nil, body, "new"); !survey.Editable || !ok || string(got) != marked.Replace(c[1]) {
			t.Errorf("%q became %q (%v)", body, got, ok)
		}
	}
}

func TestEditChangesOnlyTheModelAndTags(t *testing.T) {
	for seed := range 2000 {
		g := seeded(seed)
		id := g.member("previous_response_id", `"resp_1<h>"`)
		document := string(g.document([]string{id, g.member("model", `"<model>"`)}, []string{"input", "messages", "system"}, []string{"model", "role", "id"}))
		file := g.text() + "\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nx" + neededText
		for _, text := range []string{document, formOf(`name="f"; filename="a"`, file, `name="model"`, "<model>", `name="id"`, "v<h>")} {
			body := []byte(marked.Replace(strings.Replace(text, "<model>", g.pick("", "m", "a-long-name"), 1)))
			survey := SurveyBody(body, multipartHeaders)
			want := unmarked.Replace(strings.Replace(text, "<model>", "new", 1))
			if got, ok := survey.Edit(nil, body, "new"); !ok || string(got) != want || survey.Growth("new") != int64(len(want)-len(body)) {
				t.Fatalf("seed %d: %q became %q", seed, body, got)
			}
		}
	}
}

func FuzzEdit(f *testing.F) {
	for _, c := range edits {
		f.Add([]byte(marked.Replace(c[0])))
	}
	f.Add([]byte(`{"messages":[{"role":"user"},`))
	f.Add([]byte(`{"model":"`))
	f.Fuzz(func(t *testing.T, body []byte) {
		survey := SurveyBody(body, multipartHeaders)
		survey.Edit(nil, body[:len(body)/2], "new") // another body must not panic
		for _, model := range []string{"", "new"} {
			got, ok := survey.Edit(nil, body, model)
			if survey.Editable && (!ok || json.Valid(body) && !json.Valid(got)) {
				t.Fatalf("for the model %q it became %q (%v)", model, got, ok)
			}
		}
	})
}

func TestHostileInputTakesLinearTime(t *testing.T) {
	const size = 2 << 20 // at which quadratic work takes minutes
	for _, c := range [][2]string{
		{`{"a":[`, `"r` + neededText + `",`}, {`{"a":"`, neededText}, {`{"a":"`, "-llm"}, {`{"a":"`, "-llmh"}, {"/", "a" + neededText + "/"},
		{`{"a":"`, `\"` + neededText}, {`{"a":"`, `\\\"`}, {`{"a":"`, `\`}, {`{"input":`, "["}, {`{"input":[`, `{"data":`}, {`{"input":[`, "1,"},
		{"{", `"input":[{}],`}, {"{", `"file_id"`}, {"{", `"file_id": `}, {"{", "}"}, {"{", `"results_url":"a",`},
		{"--", "-"}, {"--\r\n", "\r\n--"}, {"--b\r\n", "\r\ncontent-disposition:;"}, {"", formOf("name=a", "r"+neededText)}, {"", "k"},
	} {
		body := []byte(c[0] + strings.Repeat(c[1], size/len(c[1])) + neededText + `"`)
		start := time.Now()
		survey := SurveyBody(body, multipartHeaders)
		survey.Edit(nil, body, "new")
		UntagPath(string(body))
		tagged(body)
		(&Masker{Secret: NewSecret(strings.Repeat("k", 31) + "x")}).Append(nil, body, true)
		if took := time.Since(start); took > 10*time.Second {
			t.Errorf("%q and then many %q took %v", c[0], c[1], took)
		}
	}
}
