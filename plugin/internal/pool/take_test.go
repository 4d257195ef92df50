package pool

import (
	"cmp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

const teamKey = "llmlimit-team-key-of-search"

func configured(t *testing.T) *policy.Config {
	t.Helper()
	config, err := policy.ParseConfig([]byte(`{"keys": {"` + policy.Digest(teamKey) + `": "search"},
		"pools": [{"name": "chat", "match": {"model": "m"}, "upstreams": [
			{"name": "dear", "url": "https://api.openai.com/v1", "key_env": "DEAR", "tier": 2},
			{"name": "cheap", "url": "https://a.openai.azure.com/openai/v1", "key_env": "CHEAP", "model": "prod"}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

type testHost struct{ *testing.T }

func (testHost) Property(...string) string { return "" }
func (testHost) Now() time.Time            { return time.Time{} }
func (h testHost) PolicyError(err error)   { h.Error(err) }

func TestTake(t *testing.T) {
	config := configured(t)
	engine, err := policy.NewEngine(config, testHost{t})
	if err != nil {
		t.Fatal(err)
	}
	editable := wire.Survey{Editable: true}
	for name, c := range map[string]struct {
		path, key, model string
		survey           wire.Survey
		want             string
	}{
		"a plain call":            {model: "m", survey: editable, want: "dear cheap"},
		"another model":           {model: "other", survey: editable, want: "no pool"},
		"a stranger":              {model: "m", key: "sk-own", survey: editable, want: "401"},
		"a body that is not JSON": {model: "m", want: "dear"},
		"state with no tag":       {model: "m", survey: wire.Survey{Editable: true, NamesState: true}, want: "cheap"},
		"tagged state":            {model: "m", survey: wire.Survey{Editable: true, Tags: wire.Tags{Needed: config.Upstream("dear").Tag}}, want: "dear"},
		"an unknown tag":          {model: "m", survey: wire.Survey{Editable: true, Tags: wire.Tags{Needed: 1}}, want: "404"},
		"two tags":                {model: "m", survey: wire.Survey{Editable: true, Tags: wire.Tags{Conflict: true}}, want: "400"},
		"a new file":              {path: "/v1/files", want: "dear cheap, preferring cheap"},
		"an old batch":            {path: "/v1/batches/batch_1/cancel", want: "cheap"},
		"another account's file":  {path: "/v1/files", key: "sk-own", want: "no pool"},
		"a deployment":            {path: "/openai/deployments/m/chat/completions", model: "m", survey: editable, want: "dear=m cheap=prod"},
	} {
		var call policy.Call
		engine.Begin(&call, wire.Headers{
			{":method", "POST"}, {":authority", "llm.internal"}, {":path", cmp.Or(c.path, "/v1/chat/completions")}, {"authorization", "Bearer " + cmp.Or(c.key, teamKey)},
		})
		body := wire.Request{Model: c.model}
		call.Describe(&body)
		taking, rejection := Take(Fitting(nil, config.Pools, &call), &Request{Call: &call, Body: &body, Spends: c.model != "", Survey: func() wire.Survey { return c.survey }})
		var names []string
		for _, u := range taking.Upstreams {
			names = append(names, strings.TrimSuffix(u.Name+"="+taking.ModelInBody(u, &call), "="))
		}
		got := cmp.Or(strings.Join(names, " "), "no pool")
		if taking.Preferred != nil {
			got += ", preferring " + taking.Preferred.Name
		}
		if rejection != nil {
			got = strconv.Itoa(rejection.Status)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestReadKeys(t *testing.T) {
	for value, want := range map[string]string{"secret\n": "", "": "missing or empty", "secret secret": "has a space", `"secret"`: "a quote"} {
		keys, err := ReadKeys(configured(t).Pools, func(string) (string, bool) { return value, true })
		switch {
		case want == "" && (err != nil || keys["DEAR"].Text != "secret" || len(keys) != 2):
			t.Errorf("%q: got %v, %v", value, keys, err)
		case want != "" && (err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret")):
			t.Errorf("%q: got %v, want %q without the value", value, err, want)
		}
	}
}

func TestIsCallersOwn(t *testing.T) {
	for name, want := range map[string]bool{"authorization": true, "cookie": true, "openai-project": true, "idempotency-key": false, "user-agent": false} {
		if IsCallersOwn(name) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
}
