package module

// Labels are those of the filter's metrics. A wasm filter can only write them into a
// metric's name, as LABEL=.=VALUE;.; from which the proxy must cut them.
var Labels = []string{
	"provider", "model", "outcome", "class", "source", "reason", "limit", "tenant", "kind", "meter",
	"plugin", "version", "policy", "install", "upstream", "account",
}

// Metrics gives each metric's labels, by its name without "llmlimit_".
var Metrics = map[string][]string{
	"calls_total":               {"provider", "model", "outcome"},
	"refusals_total":            {"provider", "class", "source", "reason"},
	"tenant_refusals_total":     {"tenant", "source", "reason"},
	"used_total":                {"limit", "tenant", "meter"},
	"tokens_total":              {"provider", "model", "kind"},
	"tenant_calls_total":        {"tenant"},
	"tenant_tokens_total":       {"tenant", "kind"},
	"spend_micros_total":        {"tenant", "provider", "model"},
	"unpriced_calls_total":      {"tenant", "provider", "model"},
	"account_headroom_percent":  {"account", "provider", "model", "meter"},
	"headroom_percent":          {"provider", "model", "meter"},
	"upstream_calls_total":      {"upstream", "outcome"},
	"upstream_tokens_total":     {"upstream", "kind"},
	"upstream_headroom_percent": {"upstream", "meter"},
	"failovers_total":           {"upstream"},
	"queue_depth":               nil,
	"queue_wait_ms":             nil,
	"retries_saved_total":       nil,
	"proxy_retries_total":       nil,
	"evictions_total":           nil,
	"uncounted_total":           {"provider", "kind"},
	"unreadable_total":          {"provider", "kind"},
	"errors_total":              {"kind"},
	"info":                      {"plugin", "version", "policy", "install"},
	"fleet_up":                  {"plugin"},
	"fleet_calls_total":         {"outcome"},
	"fleet_unleased_total":      nil,
	"budget_micros":             {"limit", "tenant", "meter"},
	"budget_spent_micros":       {"limit", "tenant", "meter"},
}
