# The providers. To add one, put a row like these in a new file of this package.
#
#   hosts                Globs. All traffic to them is LLM traffic.
#   shared_hosts         Globs for hosts that serve other things too. Only LLM endpoints count.
#   credentials          The headers that can hold the key, best first.
#   organization_header  The response header that names the account behind a key.
#   limit_headers        Families from limit_headers.rego.
#   counting             How its accounting differs from `usage` in counting.rego.
#   endpoint_counting    By endpoint, what takes the place of `counting`.
#   host_counting        Rows of `hosts` and `counting`, which takes the place of that and of `model_counting`.
#   model_counting       Further differences by model. The first match applies.
#   codes, phrases, statuses
#                        Its own marks, which outrank those in codes.rego and phrases.rego.
#   misleading           Phrases from phrases.rego that mean nothing here.
#   code_ends_message    A message can end with one of its codes, in brackets.
#   never_quota          None of its 429s is a quota.
#   source               Where the row's facts came from, as of January 2027.
package llmlimit.tables

provider_defaults := {
	"credentials": ["authorization", "x-api-key"],
	"organization_header": "",
	# With no provider known, the upstream can be any of them.
	"limit_headers": ["compatible", "openai-project", "azure-hyphenated", "anthropic", "anthropic-fast", "mistral", "cerebras", "fireworks", "together-tokens", "bare"],
	"counting": {},
	"endpoint_counting": {},
	"model_counting": [],
	"codes": {},
	"phrases": [],
	"statuses": {},
	"misleading": [],
}

# A compatible server behind a gateway usually is the provider itself, so it shares these.
openai_counting := {"arrival": "larger", "charges_max_tokens": true, "final": true, "default_max_tokens": 0, "cache_read": 1}

anthropic_models := [{"models": ["*claude-3-5-haiku*", "*claude-3.5-haiku*", "*haiku-3-5*"], "counting": {"cache_read": 1}}]

providers contains {
	"name": "openai",
	"hosts": ["api.openai.com", "*.api.openai.com"],
	"credentials": ["authorization"],
	"organization_header": "openai-organization",
	"limit_headers": ["openai", "openai-project"],
	"counting": openai_counting,
	"phrases": [{"reason": "rate-limit", "loose": ["rate limit, please slow down"]}, {"reason": "ramp", "sure": ["slow down"]}],
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "azure",
	"hosts": ["*.openai.azure.com"],
	"shared_hosts": ["*.services.ai.azure.com", "*.cognitiveservices.azure.com"],
	"credentials": ["api-key", "authorization"],
	"limit_headers": ["azure", "azure-hyphenated", "anthropic"],
	# Bursts are judged over 1 s or 10 s, and nothing says which.
	"counting": {"charges_max_tokens": true, "final": true, "request_burst_ms": 10000},
	# Claude on Foundry is counted as Anthropic counts it.
	"endpoint_counting": {"messages": {"arrival": "input"}},
	# A full provisioned deployment is overload. Other 429s only advertise one.
	"phrases": [{"reason": "capacity", "loose": ["provisioned-managed", "provisioned managed", "exceeded the provisioned", "utilization"]}],
	"never_quota": true,
	"source": "Its documentation, public reports and recorded traffic",
}

providers contains {
	"name": "anthropic",
	"hosts": ["api.anthropic.com", "aws-external-anthropic.*.api.aws", "claude.googleapis.com"],
	"credentials": ["x-api-key", "authorization"],
	"organization_header": "anthropic-organization-id",
	"limit_headers": ["anthropic", "anthropic-fast", "openai"],
	"counting": {"arrival": "input", "request_burst_ms": 1000},
	"model_counting": anthropic_models,
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "gemini",
	"hosts": ["generativelanguage.googleapis.com"],
	"credentials": ["x-goog-api-key", "authorization"],
	"counting": {"arrival": "input", "cache_read": 1, "output": 0, "reasoning": 0},
	"codes": {"quota_exceeded": "allowance"}, # The Interactions API
	# OpenAI's sentence for an empty balance opens every Gemini throttle.
	"misleading": ["exceeded your current quota"],
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "vertex",
	"shared_hosts": ["aiplatform.googleapis.com", "*-aiplatform.googleapis.com", "aiplatform.*.rep.googleapis.com"],
	"credentials": ["authorization", "x-goog-api-key"],
	# Pay-as-you-go draws on a shared pool, so a 429 that names no limit is overload.
	"statuses": {429: "shared-pool"},
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "bedrock",
	"hosts": ["bedrock-runtime.*.amazonaws.com", "bedrock-runtime-fips.*.amazonaws.com", "*.bedrock-runtime.*.vpce.amazonaws.com", "bedrock-runtime.*.api.aws", "bedrock-runtime-fips.*.api.aws", "bedrock-mantle.*.api.aws"],
	"shared_hosts": ["bedrock.*.amazonaws.com", "bedrock-agent-runtime.*.amazonaws.com", "*.bedrock-agent-runtime.*.vpce.amazonaws.com"],
	"credentials": ["authorization", "x-api-key"],
	"counting": {"charges_max_tokens": true},
	# Mantle limits input and output apart, with no burndown.
	"host_counting": [{"hosts": ["*bedrock-mantle.*"], "counting": {"charges_max_tokens": true, "input_holds_output": true}}],
	# Burndown: what one output token costs. The globs fit ids, inference profiles and ARNs.
	"model_counting": [
		{"models": ["*claude-*-4-8*"], "counting": {"output": 15, "reasoning": 15}},
		{"models": ["*claude-sonnet-5*", "*claude-opus-5*", "*claude-fable-5-1*", "*claude-fable-5-2*", "*gpt-5.6*", "*gpt-5-6*"], "counting": {"output": 10, "reasoning": 10}},
		{"models": ["*gpt-6*astra*", "*kimi-k3.1-pro-highspeed*", "*kimi-k3-1-pro-highspeed*"], "counting": {"output": 10, "reasoning": 10}},
		{"models": ["*claude-3-7-*", "*claude-*-4-*", "*claude-*-4"], "counting": {"output": 5, "reasoning": 5}},
	],
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "sagemaker",
	"shared_hosts": ["runtime.sagemaker.*.amazonaws.com", "runtime-fips.sagemaker.*.amazonaws.com", "*.runtime.sagemaker.*.vpce.amazonaws.com"],
	"credentials": ["authorization"],
	"source": "Its SDK's service model",
}

providers contains {
	"name": "groq",
	"hosts": ["api.groq.com"],
	"credentials": ["authorization"],
	"limit_headers": ["groq"],
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "mistral",
	"hosts": ["api.mistral.ai", "api.*.mistral.ai", "codestral.mistral.ai"],
	"credentials": ["authorization"],
	"limit_headers": ["mistral", "bare"],
	"counting": {"cache_read": 1, "request_burst_ms": 1000},
	"codes": {"1300": 429, "3505": "capacity"},
	"source": "Its documentation, and recorded traffic",
}

providers contains {
	"name": "xai",
	"hosts": ["api.x.ai", "*.api.x.ai"],
	"limit_headers": ["openai"],
	"counting": {"cache_read": 1, "request_burst_ms": 1000},
	"source": "Its documentation, and recorded traffic",
}

providers contains {
	"name": "alibaba",
	"hosts": ["dashscope.aliyuncs.com", "dashscope-*.aliyuncs.com", "*.dashscope.aliyuncs.com", "*.maas.aliyuncs.com"],
	"counting": {"cache_read": 1, "request_burst_ms": 1000, "token_burst_ms": 1000},
	# OpenAI's code and sentence for an empty balance are the token throttle here.
	# ServiceUnavailableError is a complaint about the messages.
	"codes": {"insufficient_quota": 429, "serviceunavailableerror": 400},
	"misleading": ["exceeded your current quota", "insufficient_quota"],
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "deepseek",
	"hosts": ["api.deepseek.com"],
	"statuses": {429: "concurrency"},
	"source": "Its documentation",
}

providers contains {
	"name": "minimax",
	"hosts": ["api.minimax.io", "api.minimaxi.com", "api.minimax.chat", "api.minimaxi.chat"],
	"counting": {"cache_read": 1},
	"code_ends_message": true,
	"codes": {
		"1002": 429,
		"1039": 429,
		"2062": 429,
		"1041": "concurrency",
		"2045": "ramp",
		"1008": "balance",
		"2056": "allowance",
		"2067": "allowance",
		"1028": "allowance",
		"2064": "capacity",
	},
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "kimi",
	"hosts": ["api.moonshot.ai", "api.moonshot.cn", "api.kimi.com", "api.kimi.ai"],
	"counting": {"charges_max_tokens": true, "final": true, "cache_read": 1},
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "openrouter",
	"shared_hosts": ["openrouter.ai", "*.openrouter.ai"],
	"limit_headers": ["bare"],
	"codes": {"token_limit_exceeded": "unaffordable"},
	"source": "Its documentation and public reports",
}

providers contains {
	"name": "openai-compatible",
	"organization_header": "openai-organization",
	"counting": openai_counting,
	"source": "Any other server with OpenAI's paths",
}

providers contains {
	"name": "anthropic-compatible",
	"credentials": ["x-api-key", "authorization"],
	"organization_header": "anthropic-organization-id",
	"counting": {"arrival": "input"},
	"model_counting": anthropic_models,
	"source": "Any other server with Anthropic's paths",
}
