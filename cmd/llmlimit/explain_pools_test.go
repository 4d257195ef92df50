package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestExplainsPools(t *testing.T) {
	for run, want := range map[string]map[string][2]string{
		"start in the EU": {
			"pool":      {"chat takes the call", "name: chat"},
			"provider":  {"azure", "upstream sweden"},
			"tenant":    {"patients", "keys:"},
			"upstreams": {"france, sweden", "upstreams :="},
			"upstream":  {"sweden (chosen, tier 2): acme-se.openai.azure.com/openai/v1/chat/completions, model prod-chat, api-key: $SWEDEN_KEY", "name: sweden"},
		},
		"rather than leave": {"upstream": {"openai (not allowed", "name: openai"}},
		"pass the pool by":  {"pool": {"not chat: the call does not fit match.model", "name: chat"}},
		"stranger":          {"caller": {"unknown", "keys:"}},
	} {
		x := explanations(t, "", "../../examples/data-residency/cases.yaml", "--run", run)[0]
		wantLines(t, x, want)
		if text := fmt.Sprint(&x); strings.Contains(text, "example-key-of") || strings.Contains(text, "dummy-value") {
			t.Errorf("a key is printed:\n%s", text)
		}
	}
}
