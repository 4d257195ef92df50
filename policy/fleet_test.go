package policy

import (
	"strings"
	"testing"
	"time"
)

const (
	fleetSection = `"fleet":{"cluster":"ratelimit"}`
	priceSection = `"prices":{"*":{"input":1,"output":2}}`
)

func fleetLimit(members string) string {
	return `{` + fleetSection + `,` + priceSection + `,"tenant":"namespace","limits":[{"name":"l",` + members + `}]}`
}

func TestFleetSection(t *testing.T) {
	const istio = "outbound|8081||ratelimit.llm.svc.cluster.local"
	for text, want := range map[string]Fleet{
		`"cluster":"Rate_Limit"`:    {"Rate_Limit", "Rate_Limit", 500 * time.Millisecond, false},
		`"cluster":"` + istio + `"`: {istio, "ratelimit.llm.svc.cluster.local", 500 * time.Millisecond, false},
		`"cluster":"backend/ns/rl"`: {"backend/ns/rl", "ratelimit", 500 * time.Millisecond, false},
		`"cluster":"a","authority":"b:81","timeout":"2s","onFailure":"Refuse"`: {"a", "b:81", 2 * time.Second, true},
	} {
		equal(t, text, mustParse(t, `{"fleet":{`+text+`}}`).Fleet, want)
	}
}

func TestSpellingsOfABudget(t *testing.T) {
	for want, spellings := range map[int64][]string{
		0:             {`0`},
		1:             {`0.000001`, `1e-7`},
		70_000:        {`0.07`, `"0.07"`, `"$0.07"`},
		2_500_000:     {`2.5`, `"2.50"`, `"2.5 €"`},
		1_000_000_000: {`1000`, `"1,000"`, `"$1k"`, `"1,000.00"`},
	} {
		for _, text := range spellings {
			meters := []Meter{{"budget/month", UnitMoney, want, 0, CalendarMonth}}
			equal(t, text, mustParse(t, fleetLimit(`"budget":{"month":`+text+`}`)).Limits[0].Meters, meters)
			equal(t, text, mustParse(t, fleetLimit(`"meters":{"unit":"money","window":"month","limit":`+text+`}`)).Limits[0].Meters, meters)
		}
	}
}

func TestFleetErrors(t *testing.T) {
	for text, want := range map[string]string{
		`{"fleet":{}}`: "needs the Envoy cluster",
		`{"fleet":{"cluster":"grpc://ratelimit:8081"}}`:                            "not the name of an Envoy cluster",
		`{"fleet":{"cluster":"a","authority":"a\r\nb"}}`:                           "must be a host name",
		`{"fleet":{"cluster":"a","timeout":"1m"}}`:                                 "fleet.timeout",
		`{"limits":[{"name":"l","rpm":1,"scope":"fleet"}]}`:                        "needs a `fleet` section",
		`{` + fleetSection + `,"limits":[{"name":"l","budget":{"day":1}}]}`:        "needs `prices`",
		`{"prices":{"m":{"input":1}}}`:                                             "needs both input and output",
		`{"prices":{"m":{}}}`:                                                      "needs both input and output",
		`{"prices":{"m":{"input":-1,"output":1}}}`:                                 "prices.m.input",
		`{"prices":{"m":{"input":"2,5","output":1}}}`:                              "prices.m.input",
		fleetLimit(`"budget":{"day":1},"per":[],"shares":{"a":1},"scope":"proxy"`): "a budget has no shares",
		fleetLimit(`"rpm":1,"concurrency":1`):                                      "concurrency is counted in each proxy",
		fleetLimit(`"rpm":1,"per":[],"shares":{"a":1}`):                            "shares is counted in each proxy",
		fleetLimit(`"budget":50`):                                                  "budget",
		fleetLimit(`"budget":{}`):                                                  "needs day or month",
		fleetLimit(`"budget":{"week":1}`):                                          `unknown key "week"`,
		fleetLimit(`"budget":{"day":1e9}`):                                         "must be at most",
		fleetLimit(`"budget":{"day":1},"burst":{"day":1}`):                         "takes no burst",
		fleetLimit(`"meters":{"unit":"money","limit":1,"window":"1h"}`):            "a window of a day or a month",
		fleetLimit(`"rpm":1,"overrides":{"a":{"budget":{"day":1}}}`):               "has no budget/day to override",
	} {
		if _, err := ParseConfig([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q in the error", text, err, want)
		}
	}
	mustParse(t, fleetLimit(`"concurrency":1,"per":[],"shares":{"a":1},"scope":"proxy"`))
}

func TestABudgetInOneProxyMustSaySo(t *testing.T) {
	for name, c := range map[string]struct {
		scope      string
		keepsState bool
		accepted   bool
	}{"with no word": {}, "with a scope": {`,"scope":"proxy"`, false, true}, "with a state file": {"", true, true}} {
		config := mustParse(t, `{`+priceSection+`,"limits":[{"name":"l","budget":{"day":1}`+c.scope+`}]}`)
		config.KeepsState = c.keepsState
		_, err := NewEngine(config, nil)
		if (err == nil) != c.accepted || err != nil && !strings.Contains(err.Error(), "limits[0]: a restart would forget this budget") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
