package filter_test

import (
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func TestAWaitTooLongToRetryIsInTheMessage(t *testing.T) {
	h := start(t, limits(`{"name":"l","rpd":1}`))
	h.Do(chat("k"), nil)
	if c := h.Do(chat("k"), nil); !strings.Contains(c.Body, "The wait is 24h0m0s.") {
		t.Errorf("got %s", c.Body)
	}
}

// boto3 has a typed error only for the exceptions that an operation lists.
func TestASpentDayIsAThrottlingExceptionToAWS(t *testing.T) {
	h := start(t, limits(`{"name":"l","rpd":1}`))
	converse := post(gateway+"/model/m/converse", "k", "{}")
	expect(t, h.Do(converse, nil), 200)
	h.Advance(time.Second)
	expect(t, h.Do(converse, nil), 429, "x-llmlimit-class", "quota", "x-amzn-errortype", "ThrottlingException")
}

func TestANameNeverStopsLangChainsRetries(t *testing.T) {
	h := start(t, limits(`{"name":"Billing-team","rpm":1}`))
	for agent, named := range map[string]bool{"langchainjs-openai/1.0.0": false, "OpenAI/JS 7.83.0": true} {
		r := chat(agent, "user-agent", agent)
		h.Do(r, nil)
		c := h.Do(r, nil)
		expect(t, c, 429, "x-should-retry", "true", "x-llmlimit-reason", "Billing-team:rpm")
		if strings.Contains(c.Body, "Billing") != named {
			t.Errorf("%s: got %s", agent, c.Body)
		}
	}
}

func TestARefusalSaysWhoseUseItCounts(t *testing.T) {
	for per, want := range map[string]string{
		`["tenant"]`:         `Reached the limit \"team\" for tenant \"search\" on rpm`,
		`["header:x-team"]`:  `Reached the limit \"team\" for tenant \"search\" on rpm`,
		`["model","key"]`:    `Reached the limit \"team\" for this key on rpm`,
		`[]`:                 `Reached the shared limit \"team\" on rpm`,
		`["model","host"]`:   `Reached the shared limit \"team\" on rpm`,
		`["header:x-other"]`: `Reached the limit \"team\" for this header:x-other on rpm`,
	} {
		h := start(t, host.Config{Plugin: fleetWith(`"rpm":1,"per":` + per)})
		h.Do(fromTeam("search"), nil)
		if c := h.Do(fromTeam("search"), nil); !strings.Contains(c.Body, want) {
			t.Errorf("per %s: got %s, want %s in it", per, c.Body, want)
		}
	}
	h := start(t, host.Config{Plugin: fleetWith(`"per":[],"budget":{"day":0.01}`)})
	h.Do(fromTeam("spender"), aCent)
	if c := h.Do(fromTeam("search"), nil); !strings.Contains(c.Body, "the shared limit") || strings.Contains(c.Body, "search") {
		t.Errorf("got %s", c.Body)
	}
}
