package policy

import (
	"strings"
	"testing"
)

func TestAnAliasStandsForItsHost(t *testing.T) {
	e, _ := newEngine(t, `{"host_aliases":{"Groq":"API.groq.com"}}`, "")
	for authority, want := range map[string]string{
		"groq": "api.groq.com", "GROQ.llm.svc:80": "api.groq.com", "groq.llm.svc.cluster.local.": "api.groq.com",
		"groq2": "groq2", "a.groq": "a.groq",
	} {
		call := begin(e, ":authority", authority)
		equal(t, authority, call.Host(), want)
		equal(t, authority+" is Groq", call.ProviderName() == "groq", want == "api.groq.com")
	}
}

func TestAnAliasIsOneLabelAndOneHost(t *testing.T) {
	for aliases, want := range map[string]string{
		`{"a.b":"c"}`: "no dot", `{"a*":"c"}`: "first label", `{"a":"*.c"}`: "must be a host name", `{"a":"https://c"}`: "must be a host name",
	} {
		if _, err := ParseConfig([]byte(`{"host_aliases":` + aliases + `}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", aliases, err, want)
		}
	}
}
