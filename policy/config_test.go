package policy

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
)

func mustParse(t testing.TB, text string) *Config {
	t.Helper()
	c, err := ParseConfig([]byte(text))
	if err != nil {
		t.Fatalf("ParseConfig(%.200s): %v", text, err)
	}
	return c
}

func oneLimit(keys string) string { return `{"limits":[{"name":"a",` + keys + `}]}` }

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestEmptyConfigIsTheDefault(t *testing.T) {
	want := &Config{
		Name: "default", Hints: true, Capacity: 200_000, Prices: Prices{Dollar: 1},
		Pacing: Pacing{true, 30 * time.Second, []Selector{{Kind: SelectKey}, {Kind: SelectHost}, {Kind: SelectModel}}},
		Retry:  Retry{0, 0.2}, Queue: Queue{1000, 64 << 20}, data: map[string]any{},
	}
	for _, text := range []string{"", " \r\n", "{}", "null", "\ufeff", "\ufeff{}", `{"limits":null}`} {
		got := mustParse(t, text)
		equal(t, text, got.Document(), map[string]any{})
		got.text = ""
		equal(t, text, got, want)
	}
}

const everyKey = `{
 "Name": "edge", "role": "Reader", "shadow": "yes", "hints": false, "tenant": "Header: X-Team",
 "provider": "OpenAI", "hosts": {"*.Internal": "anthropic", "db.internal": "none"},
 "errors": "openai", "streamErrors": "status", "capacity": "300k", "policy": "cGxh\n bg==",
 "pacing": {"max-hold": "1m30s", "account": "host"}, "retry": {"attempts": 2.0, "budget": "50%"},
 "queue": {"calls": 1e1, "bytes": "1 MiB"},
 "limits": [{
  "burst": {"RPM": 10}, "concurrency": 4, "count": "Provider", "max_wait": "1.5s", "name": "Main", "per": ["model", "claim:Org"],
  "match": {"model": "GPT-*", "headers": {"X-Tier": [1, true]}}, "RPM": "600", "shadow": true, "shares": {"Search": 4},
  "meters": [{"unit": "images", "limit": 100, "window": "60m", "burst": 5}, {"unit": "input_tokens", "limit": 7, "window": "minute"}]
 }]}`

func TestEveryKey(t *testing.T) {
	c := mustParse(t, everyKey)
	l, got := c.Limits[0], *c
	got.Limits, got.data, got.pins, got.text = nil, nil, nil, ""
	equal(t, "config", got, Config{
		Name: "edge", Role: RoleReader, Shadow: true, Tenant: Selector{SelectHeader, "x-team"}, Provider: "openai",
		Hosts: map[string]string{"*.internal": "anthropic", "db.internal": "none"}, RewriteErrors: true, StreamErrors: true,
		Pacing: Pacing{true, 90 * time.Second, []Selector{{Kind: SelectHost}}}, Retry: Retry{2, 0.5}, Queue: Queue{10, 1 << 20},
		Capacity: 300_000, Prices: Prices{Dollar: 1}, Plan: []byte("plan"),
	})
	equal(t, "limit", []any{l.Name, l.Per, l.Count, l.MaxWait, l.Shadow},
		[]any{"Main", []Selector{{Kind: SelectModel}, {SelectClaim, "Org"}}, CountProvider, 1500 * time.Millisecond, true})
	equal(t, "meters", l.Meters, []Meter{
		{"rpm", UnitRequests, 600, 10, time.Minute}, {"itpm", UnitInputTokens, 7, 0, time.Minute},
		{"images/1h", UnitImages, 100, 5, time.Hour}, {"concurrency", UnitConcurrency, 4, 0, 0},
	})
	equal(t, "data.config.limits", toValue(c.data["limits"]).String(), `[{"burst": {"rpm": 10}, "concurrency": 4, "count": "provider", `+
		`"match": {"headers": {"x-tier": ["1", "true"]}, "model": ["gpt-*"]}, "max_wait": 1500, `+
		`"meters": [{"burst": 5, "limit": 100, "unit": "images", "window": 3600000}, {"limit": 7, "unit": "input-tokens", "window": 60000}], `+
		`"name": "Main", "per": ["model", "claim:Org"], "rpm": 600, "shadow": true, "shares": {"search": 4}}]`)
}

func TestSpellingsOfAFigure(t *testing.T) {
	for want, spellings := range map[int64][]string{
		0:         {`0`, `0.0`, `"0k"`},
		60:        {`60`, `"60"`, `60.0`, `6e1`, `6E+1`, `" 60 "`, `"060"`, `"+60"`, `600e-1`, `"60.00"`},
		1100:      {`"1.1k"`, `"1,100"`, `"1,100.0"`},
		200_000:   {`"200k"`, `"200K"`, `"200 k"`, `"200,000"`, `"200_000"`, `"200 000"`, `"200\u202f000"`, `"200'000"`, `"0.2M"`, `2e+05`},
		maxAmount: {`1e12`, `"1000B"`, `"1,000,000,000,000"`},
	} {
		for _, text := range spellings {
			equal(t, text, mustParse(t, oneLimit(`"rpm":`+text)).Limits[0].Meters[0].Amount, want)
		}
	}
}

func TestConfigErrors(t *testing.T) {
	const digest = `"sha256:0123456789abcdef"`
	for _, tc := range [][2]string{
		{`{"limts":[]}`, `unknown key "limts"; did you mean "limits"?`},
		{`{"limits":{"name":"a","burst":{"rpm":1}}}`, `the limit "a" has no meter`},
		{`{"zebra":{}}`, `unknown key "zebra"; the choices are capacity, dollar,`},
		{`{"shadow":true,"Shadow":false}`, `"shadow" is given twice`},
		{`{"shadow":1}`, `shadow: expected true or false, found "1"`},
		{`{"name":"a b"}`, `name: "a b" appears in headers and metrics`},
		{`{"role":"holdr"}`, `role: unknown value "holdr"; did you mean "holder"?`},
		{`{"tenant":"header:Authorization"}`, `tenant: "header:Authorization" names a header that holds a credential`},
		{`{"tenant":"header"}`, `needs a name, as in header:NAME`},
		{`{"tenant":"header::path"}`, `does not name a header`},
		{`{"tenant":"key:x"}`, `takes no name`},
		{`{"tenant":"tenant"}`, `does not say who is calling`},
		{`{"tenant":{"header":"x-team"}}`, `with no space after the colon`},
		{`{"hosts":{"localhost:8080":"openai"}}`, `no scheme, port or path`},
		{`{"retry":{"budget":0.1}}`, `retry: needs attempts`},
		{`{"policy":"package llmlimit.custom\nretry := false"}`, "policy: this is Rego source, which the module cannot compile: run `llmlimit config"},
		{"# mine\npackage llmlimit.custom\n", "run `llmlimit config"},
		{`{"policy":"./policy"}`, `this is not base64`},
		{`shadow: true`, `not valid JSON`},
		{`{"shadow":true}{}`, `not valid JSON`},
		{"{\"name\":\"\xff\"}", `not UTF-8`},
		{`[]`, `expected a mapping, found a list`},
		{strings.Repeat("[", 1<<20), `nests more than 32 levels`},
		{strings.Repeat(" ", MaxConfigSize+1), `larger than 16 MiB`},
		{`{"limits":[{"rpm":1}]}`, `limits[0]: a limit needs a name`},
		{`{"limits":[{"name":"a","rpm":1},{"name":"A","rpm":1}]}`, `limits[1]: another limit is already named "A"`},
		{oneLimit(`"per":[]`), `limits[0]: the limit "a" has no meter`},
		{oneLimit(`"rmp":1`), `did you mean "rpm"?`},
		{oneLimit(`"tpm":200,"000":null`), `a comma splits a number`},
		{oneLimit(`"rpm":null`), `limits[0].rpm: expected a number, found no value`},
		{oneLimit(`"rpm":true`), `expected a number`},
		{oneLimit(`"rpm":-1`), `"-1" is negative`},
		{oneLimit(`"rpm":1.5`), `not a whole number`},
		{oneLimit(`"rpm":200.000`), `the point may mark thousands`},
		{oneLimit(`"rpm":"1,5k"`), `does not mark thousands`},
		{oneLimit(`"rpm":"0,500"`), `does not mark thousands`},
		{oneLimit(`"rpm":"0x10"`), `is not a number`},
		{oneLimit(`"rpm":"unlimited"`), `is not a number`},
		{oneLimit(`"rpm":"60rpm"`), `unknown suffix`},
		{oneLimit(`"rpm":1e13`), `must be from 0 to 1000000000000`},
		{oneLimit(`"rpm":1e999`), `is not a number`},
		{oneLimit(`"rpm":1,"max_wait":10`), `limits[0].max_wait: "10" needs a unit`},
		{oneLimit(`"rpm":1,"max_wait":"1m30"`), `is not a duration`},
		{oneLimit(`"rpm":1,"max_wait":"1M"`), `is ambiguous`},
		{oneLimit(`"rpm":1,"max_wait":"99999999999999d"`), `must be from 0ms to 1h`},
		{oneLimit(`"rpm":1,"burst":5`), `such as {rpm: 10}`},
		{oneLimit(`"rpm":1,"burst":{"tpd":5}`), `limits[0].burst: unknown key "tpd"`},
		{oneLimit(`"rpm":1,"meters":[{"unit":"requests","limit":2,"window":"60s"}]`), `the meter rpm is given twice`},
		{oneLimit(`"meters":[{"unit":"images","limit":2}]`), `needs a window`},
		{oneLimit(`"meters":[{"unit":"images","window":"1h"}]`), `needs a unit and a limit`},
		{oneLimit(`"meters":[{"unit":"images","limit":2,"window":"31d"}]`), `must be from 1s to 30d`},
		{oneLimit(`"rpm":1,"per":null`), `expected a list`},
		{oneLimit(`"rpm":1,"per":["key","KEY"]`), `given twice`},
		{oneLimit(`"rpm":1,"per":["header:x-api-key"]`), `holds a credential`},
		{oneLimit(`"rpm":1,"match":{"headers":{"cookie":"*"}}`), `holds a credential`},
		{oneLimit(`"rpm":1,"match":{"model":[]}`), `matches nothing`},
		{oneLimit(`"rpm":1,"match":{"model":4.10}`), `put it in quotes`},
		{oneLimit(`"rpm":1,"match":{"model":"^gpt"}`), `regular expression`},
		{oneLimit(`"rpm":1,"match":{"model":"gpt-4, gpt-5"}`), `write several as a list`},
		{oneLimit(`"rpm":1,"match":{"tenant":"a, b"}`), `write several as a list`},
		{oneLimit(`"rpm":1,"per":"claim:sub, model"`), `write several selectors as a list`},
		{oneLimit(`"rpm":1,"match":{"model":"\u201c*claude*\u201d"}`), `typographic quotes`},
		{oneLimit(`"rpm":1,"match":{"route":"${ROUTE}"}`), `not filled in`},
		{oneLimit(`"rpm":1,"overrides":{"a\u200b":{"rpm":2}}`), `"a\u200b" has an invisible character`},
		{oneLimit(`"rpm":"n/a"`), `is not a number`},
		{oneLimit(`"rpm":1,"match":{"path":"v1/chat"}`), `must start with "/"`},
		{oneLimit(`"rpm":1,"overrides":{"x":{}}`), `limits[0].overrides.x: overrides nothing`},
		{oneLimit(`"rpm":1,"overrides":{"x":{"tpm":1}}`), `has no tpm to override`},
		{oneLimit(`"rpm":1,"overrides":{"x*":{"rpm":1}}`), `is a pattern`},
		{oneLimit(`"rpm":1,"overrides":{"x":{"rpm":1},"X":{"rpm":2}}`), `given twice`},
		{oneLimit(`"rpm":1,"per":[],"overrides":{"x":{"rpm":2}}`), `tenants share this limit's buckets`},
		{oneLimit(`"rpm":1,"per":["header:x"],"overrides":{` + digest + `:{"rpm":2}}`), `add key to per`},
		{oneLimit(`"rpm":1,"shares":{"x":1}`), `gives each tenant its own`},
		{`{"tenant":"header:x","limits":{"name":"a","rpm":1,"per":"header:x","shares":{"x":1}}}`, `gives each tenant its own`},
		{oneLimit(`"rpm":1,"per":[],"shares":{"x":0}`), `must be from 0.000001`},
	} {
		_, err := ParseConfig([]byte(tc[0]))
		if err == nil || !strings.Contains(err.Error(), tc[1]) {
			t.Errorf("%.100s:\n got %v\nwant %s", tc[0], err, tc[1])
		}
	}
}

func TestErrorsNeverRepeatAKey(t *testing.T) {
	places := []string{
		oneLimit(`"rpm":1,"overrides":{"KEY":{"rpm":2}}`), oneLimit(`"rpm":1,"overrides":{"Bearer KEY":{"rpm":2}}`),
		oneLimit(`"rpm":1,"overrides":{"sha256:KEY":{"rpm":2}}`), oneLimit(`"rpm":1,"per":[],"shares":{"KEY":1}`),
		oneLimit(`"rpm":1,"match":{"key":"KEY"}`), oneLimit(`"rpm":1,"match":{"tenant":["KEY"]}`),
		oneLimit(`"rpm":1,"match":{"headers":{"authorization":"KEY"}}`), oneLimit(`"rpm":"KEY"`),
		`{"KEY":1}`, `{"api_key":"KEY"}`, `{"tenant":"KEY"}`, `{"tenant":"key:KEY"}`, `{"shadow":"KEY"}`, `"KEY"`, `KEY`,
	}
	for _, key := range []string{"sk-proj-not_a-real_key", "AKIAEXAMPLEEXAMPLE00", "AIza-not-a-real-key-00", strings.Repeat("0f", 16)} {
		for _, place := range places {
			_, err := ParseConfig([]byte(strings.ReplaceAll(place, "KEY", key)))
			if err == nil || strings.Contains(strings.ToLower(err.Error()), strings.ToLower(key[5:15])) {
				t.Errorf("%s in %s: %v", key, place, err)
			}
		}
	}
}

func TestNamesThatOnlyResembleKeys(t *testing.T) {
	for _, name := range []string{"asia-pacific-sales", "sk-team", "123e4567-e89b-12d3-a456-426614174000", "tenant:" + strings.Repeat("0f", 16)} {
		l := mustParse(t, oneLimit(`"rpm":1,"overrides":{"`+name+`":{"rpm":2}}`)).Limits[0]
		equal(t, name, len(l.byTenant[strings.TrimPrefix(name, "tenant:")].lasting), 1)
	}
}

// checkCanonical holds for any input: it is refused, or its canonical form means the same.
func checkCanonical(t *testing.T, text []byte) {
	c, err := ParseConfig(text)
	if err != nil {
		if !errors.As(err, new(*ConfigError)) {
			t.Fatalf("%s: the error is a %T", text, err)
		}
		return
	}
	printed, err := json.Marshal(c.Document())
	if err != nil {
		t.Fatal(err)
	}
	again := mustParse(t, string(printed))
	equal(t, string(text), again.Document(), c.Document())
	for i, l := range c.Limits {
		equal(t, string(text), []any{again.Limits[i].Meters, again.Limits[i].byTenant}, []any{l.Meters, l.byTenant})
	}
}

func TestDamagedConfigsAreRefusedOrStable(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	parts := strings.Split(everyKey, `"`)
	for range 3000 {
		damaged := append([]string(nil), parts...)
		i := r.IntN(len(parts))
		damaged[i] = parts[r.IntN(len(parts)/2)*2+i%2] // text for text, and punctuation for punctuation
		checkCanonical(t, []byte(strings.Join(damaged, `"`)))
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add([]byte(everyKey))
	f.Add([]byte(oneLimit(`"rpm":"1k","match":{"path":"/a/*","tenant":"b"},"overrides":{"x":{"rpm":2,"burst":{"rpm":1}}}`)))
	f.Fuzz(checkCanonical)
}
