package llmlimit.clients_test

import data.llmlimit.stage
import data.llmlimit.tables

profile(headers) := answer if {
	answer := stage.client with input as {"request": {"endpoint": "chat", "headers": headers}}
}

no_cap := tables.no_cap

is_known_as(agent, want) if {
	got := profile({"user-agent": agent})
	[got.sdk, got.retries, got.max_wait_ms] == want
}

# Each version range is tried at both ends. OPA's time limit is for each rule, so there are several.
test_openai_s_agents[agent] if {
	some agent, want in {
		"OpenAI/Python 2.51.0": ["openai-python", 2, 60000],
		"OpenAI/Python 2.52.0": ["openai-python", 2, 120000],
		"AsyncAzureOpenAI/Python 10.0.0b1": ["openai-python", 2, 120000],
		"OpenAI/JS 6.25.0": ["openai-node", 2, 59999],
		"OpenAI/JS 6.26.0": ["openai-node", 2, no_cap],
		"AzureOpenAI/JS 7.4.9": ["openai-node", 2, no_cap],
		"OpenAI/JS 7.5.0": ["openai-node", 2, 60000],
		"OpenAI/JS 7.10.0": ["openai-node", 2, 60000],
		"OpenAI/Go 3.24.0": ["openai-go", 2, 59999],
		"OpenAI/Go 3.25.0": ["openai-go", 2, no_cap],
		"OpenAI/Go 3.52.0": ["openai-go", 2, no_cap],
		"OpenAI/Go 3.53.0": ["openai-go", 2, 8000],
		"OpenAI/Go 3.66.0": ["openai-go", 2, 8000],
		"OpenAI/Go 3.67": ["openai-go", 2, 120000],
		"OpenAI/Go 3.111.0": ["openai-go", 2, 120000],
		"OpenAIClientImpl/Java 4.24.1": ["openai-java", 2, 60000],
		"OpenAIClientAsyncImpl/Java 4.25.0": ["openai-java", 2, no_cap],
		"OpenAI::Client/Ruby 0.78.0": ["openai-ruby", 2, no_cap],
		"OpenAI::Client/Ruby 0.79.0": ["openai-ruby", 2, 8000],
		"shop OpenAI/2.13.0 (.NET 9.0; Linux)": ["openai-dotnet", 3, no_cap],
	}
	is_known_as(agent, want)
}

test_other_providers_agents[agent] if {
	some agent, want in {
		"Anthropic/Python 1.5.0": ["anthropic-python", 2, 60000],
		"AsyncAnthropicBedrock/Python 1.6.0": ["anthropic-python", 2, no_cap],
		"Anthropic/JS 0.78.0": ["anthropic-node", 2, 59999],
		"Anthropic/JS 0.79.0": ["anthropic-node", 2, no_cap],
		"Anthropic/Go 1.26.0": ["anthropic-go", 2, 59999],
		"Anthropic/Go 1.27.0": ["anthropic-go", 2, no_cap],
		"AnthropicClientImpl/Java 2.15.0": ["anthropic-java", 2, 60000],
		"AnthropicClientAsyncImpl/Java 2.16.0": ["anthropic-java", 2, no_cap],
		"AsyncGroq/Python 1.7.0": ["groq-python", 2, 60000],
		"Groq/JS 0.37.0": ["groq-node", 2, 59999],
		"Groq/JS 1.1.1": ["groq-node", 2, no_cap],
		"google-genai-sdk/3.12.0 gl-python/3.13.1": ["google-genai", 0, 0],
		"mistral-client-typescript/2.7.0": ["mistral-node", 0, 60000],
		"mistral-client-python/1.11.0": ["mistral-python", 0, 0],
		"mistral-client-python/1.11.1": ["mistral-python", 0, no_cap],
		"XaiSdk/1.19.0 grpc-python/1.70.0": ["xai", 4, 2147483647],
		"dashscope/1.26.2; python/3.13.1": ["dashscope", 0, 0],
	}
	is_known_as(agent, want)
}

test_cloud_and_wrapper_agents[agent] if {
	some agent, want in {
		"Boto3/1.45.11 md/Botocore#1.45.11 ua/2.1 cfg/retry-mode#standard": ["boto3", 2, 5000],
		"Boto3/1.43.11 md/Botocore#1.43.11 ua/2.1 cfg/retry-mode#standard": ["boto3", 2, 0],
		"Boto3/1.45.11 md/Botocore#1.45.11 ua/2.1 cfg/retry-mode#legacy": ["boto3", 4, 0],
		"aws-sdk-js/3.1165.0 ua/2.1": ["aws-node", 2, 0],
		"aws-sdk-js/3.1198.0 ua/2.1": ["aws-node", 2, 5000],
		"aws-sdk-go-v2/1.47.0 ua/2.1": ["aws-go", 2, 0],
		"aws-sdk-go-v2/1.48.0 ua/2.1": ["aws-go", 2, 5000],
		"azsdk-js-ai-inference/1.0.0 core-rest-pipeline/1.25.1 Node/26.0.0": ["azure-node", 3, no_cap],
		"azsdk-go-azopenai/v0.9.0 (go1.26; linux)": ["azure-go", 3, 60000],
		"azsdk-python-ai-inference/1.0.0b9 Python/3.13.1": ["azure-python", 3, no_cap],
		"ai/7.1.5 ai-sdk-provider-utils/5.0.91 node.js/26": ["vercel-ai", 2, 59999],
		"ai-sdk/openai/2.0.30 ai-sdk/provider-utils/3.0.9 runtime/node.js/22": ["vercel-ai", 2, 59999],
		"langchainjs-openai/1.0.0 (node/v26.0.0; linux; x64) OpenAI/JS 6.30.0": ["langchain-js", 6, 60000],
		"claude-cli/2.1.358 (external, sdk-cli)": ["claude-code", 10, 60000],
		"codex_exec/0.177.4 (Debian 13; x86_64)": ["codex", 5, 61000],
		"litellm/1.90.0": ["litellm", 2, 60000],
		"curl/8.9.1": ["unknown", 2, 59999],
		"xY/JS 7.83.0": ["unknown", 2, 59999],
		"OpenAI/Python dev": ["unknown", 2, 59999],
		"OpenAI/Python 99999999999999999999": ["unknown", 2, 59999],
		"": ["unknown", 2, 59999],
	}
	is_known_as(agent, want)
}

test_no_headers if {
	profile({}) == {"sdk": "unknown", "version": "", "attempt": 0, "retries": 2, "max_wait_ms": 59999, "envelope": "", "timeout_ms": 0, "stop_word": "", "hides_retries": false, "resends_turns": false, "retries_unavailable": false}
}

test_who_hides_retries if {
	profile({"user-agent": "claude-cli/2.1.358", "x-stainless-retry-count": "0"}).hides_retries
	profile({"user-agent": "OpenAI/2.13.0 (.NET)"}).hides_retries
	not profile({"user-agent": "OpenAI/Python 3.77.0", "x-stainless-retry-count": "0"}).hides_retries
	not profile({"user-agent": "google-genai-sdk/3.12.0"}).hides_retries
}

test_langchain_is_told_from_the_anthropic_sdk_by_a_header if {
	got := profile({"user-agent": "Anthropic/JS 1.25.0", "anthropic-dangerous-direct-browser-access": "true"})
	[got.sdk, got.max_wait_ms] == ["langchain-js", 59999]
}

test_google_retries_only_interactions[language] if {
	some language, wait in {"gl-node/v26.0.0": 8000, "gl-python/3.13.1": no_cap}
	headers := {"user-agent": concat(" ", ["google-genai-sdk/3.12.0", language])}
	got := stage.client with input as {"request": {"endpoint": "interactions", "headers": headers}}
	[got.version, got.retries, got.max_wait_ms, got.envelope] == ["3.12.0", 4, wait, "google"]
}

test_attempts[value] if {
	some value, attempt in {"0": 0, "2": 2, "02": 2, "-1": 0, "two": 0, "": 0}
	profile({"x-stainless-retry-count": value}).attempt == attempt
}

test_aws_states_its_attempt_and_limit if {
	got := profile({"user-agent": "aws-sdk-js/3.1198.0", "amz-sdk-request": "ttl=20270101T120000Z; attempt=2; max=8"})
	[got.attempt, got.retries] == [1, 7]
}

test_timeouts[name] if {
	some name, [headers, ms] in {
		"whole": [{"x-stainless-timeout": "600"}, 600000],
		"fraction": [{"x-stainless-read-timeout": "0.05"}, 50],
		"the shorter": [{"x-stainless-timeout": "600.0", "x-stainless-read-timeout": "30"}, 30000],
		"not given": [{"x-stainless-timeout": "NOT_GIVEN", "x-stainless-read-timeout": "600"}, 600000],
		"zero is none": [{"x-stainless-read-timeout": "0", "x-stainless-timeout": "5"}, 5000],
		"Google": [{"x-server-timeout": "12"}, 12000],
		"None": [{"x-stainless-read-timeout": "None"}, 0],
	}
	profile(headers).timeout_ms == ms
}

test_a_wait_stays_inside_a_timeout_that_covers_it[name] if {
	some name, [agent, timeout, ms] in {
		"covered": ["OpenAI/Go 3.111.0", "10", 9000],
		"short": ["OpenAI/Go 3.111.0", "1", 500],
		"above the cap": ["OpenAI/Go 3.111.0", "600", 120000],
		"not covered": ["OpenAI/Python 3.77.0", "10", 120000],
	}
	profile({"user-agent": agent, "x-stainless-timeout": timeout}).max_wait_ms == ms
}
