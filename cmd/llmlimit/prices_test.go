package main

import (
	"strings"
	"testing"
)

func TestPricesPrintsWhatConfigAccepts(t *testing.T) {
	const list = "\ufeff" + `{"owl": {"litellm_provider": "openai", "input_cost_per_token": 1e-7, "output_cost_per_token": 7e-7},
		"gnu": {"litellm_provider": "groq"}, "elk": {"litellm_provider": "xai", "input_cost_per_token": 1, "output_cost_per_token": 1}}`
	out, diagnostics, err := runCommand(t, list, "prices", "-", "--provider", "openai,groq")
	if err != nil || !strings.HasSuffix(out, "prices:\n  owl: {input: 0.1, output: 0.7}\n") || !strings.Contains(diagnostics, `"gnu"`) {
		t.Fatalf("printed %q and %q, and returned %v", out, diagnostics, err)
	}
	_, _, err = runCommand(t, "tenant: header:x-team"+out, "config", "-")
	if err != nil {
		t.Errorf("after a file with no final newline: %v", err)
	}
	out, _, err = runCommand(t, list, "prices", "-", "--provider", "groq")
	if err == nil || out != "" {
		t.Errorf("a provider with no prices gives %q, %v", out, err)
	}
}
