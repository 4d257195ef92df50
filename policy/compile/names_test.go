package compile

import "testing"

func TestComparisonsWithNamesThatDoNotExist(t *testing.T) {
	for rules, want := range map[string]string{
		`retry := false if data.llmlimit.class == "overloaded"`:                          `p.rego:2: there is no class "overloaded"; the choices are acceleration, none, overload,`,
		`retry := false if data.llmlimit.builtin.class in {"quota", "Throttle"}`:         `no class "Throttle"`,
		`retry := false if input.response.local.class != "limit"`:                        `no class "limit"`,
		"class := \"quota\" if input.route\nretry := false if class == \"busy\"":         `p.rego:3: there is no class "busy"`,
		`deny if input.provider == "open-ai"`:                                            `no provider "open-ai"`,
		`deny if "google" = input.provider`:                                              `no provider "google"`,
		`deny if not input.provider in ["openai", "claude"]`:                             `no provider "claude"`,
		`deny if not input.provider == "claude"`:                                         `no provider "claude"`,
		`deny if { p := input.provider; p == "aws" }`:                                    `no provider "aws"`,
		"banned := {\"openai\", \"aws\"}\ndeny if input.provider in banned":              `p.rego:3: there is no provider "aws"`,
		"banned := {\"aws\"}\ndeny if banned[input.provider]":                            `no provider "aws"`,
		"import input.request\ndeny if request.endpoint == \"embedding\"":                `no endpoint "embedding"`,
		`priority := 1 if input.route else := 2 if input.request.endpoint == "/v1/chat"`: `no endpoint "/v1/chat"`,
		"provider := \"mine\" if input.route\ndeny if input.provider == \"yours\"":       `no provider "yours"`,
	} {
		_, err := Policy(directory(map[string]string{"p.rego": custom + rules}))
		t.Run(rules, func(t *testing.T) { wantError(t, err, want) })
	}
}

func TestNamesComeFromThePolicysOwnTables(t *testing.T) {
	mustCompile(t, directory(map[string]string{
		"acme.rego": "package llmlimit.tables\nproviders contains {\"name\": \"acme\", \"hosts\": [\"acme.example\"]}",
		"p.rego": custom + `
provider := "mine" if input.route == "a"
deny if input.provider in {"acme", "mine", "openai-compatible"}
deny if input.request.endpoint in {"chat", "embeddings"}
deny if input.request.headers["x-provider"] == "anything"
priority := 1 if input.request.endpoint != ""
retry := false if data.llmlimit.class in {"none", "oversize"}
`}))
	mustCompile(t, directory(map[string]string{"p.rego": custom + `
provider := input.request.headers["x-provider"]
deny if input.provider == "anything"
`}))
}
