# How each client retries. The first row that fits applies, so wrappers come
# before the SDKs whose headers they also send.
#
#   agent     Lower-case parts of the user-agent, which is given a leading space.
#             The version follows the last part.
#   header    A header that must be present too.
#   endpoint  An endpoint, or a set of them, that the row is limited to.
#   retries   How many retries the client makes by default.
#   waits     The longest wait that it obeys, in ms, from each version on. 0: it reads no hint.
#   timed     Its timeout for a try also covers the wait that follows.
#   stop_word It gives up on a message with this word, which the name of a limit or a tenant could hold.
#   envelope  The error format that it parses, if that does not follow the endpoint.
#   provider  The provider that it implies on an unknown host.
#   general   It calls other services too, so it does not prove an LLM call.
#   resends_turns        On a WebSocket it sends a refused turn again, and uses HTTP at once if the handshake gets 426.
#   retries_unavailable  It speaks gRPC, counts its tries, and retries the status UNAVAILABLE alone, after the pushback.
#   source    "run": seen against a mock. "read": from its source. "notes": from release notes.
package llmlimit.tables

# The longest wait that a JavaScript timer holds.
no_cap := 2147483647

under_a_minute := 59999

# Every client that reads a hint obeys this range, but for those that clamp at a few seconds.
unknown_sdk := {"sdk": "unknown", "retries": 2, "waits": {"0": under_a_minute}}

sdks := array.concat(wrappers, array.concat(stainless_sdks, other_sdks))

wrappers := [
	# Its jitter is added after the 60 s check, so it only ever comes later than asked.
	{"sdk": "claude-code", "agent": ["claude-cli/"], "retries": 10, "waits": {"0": 60000}, "source": "run 2.1.358"},
	# No cap was found, but 61 s is the longest wait tried.
	{"sdk": "codex", "agent": [" codex", "/"], "retries": 5, "waits": {"0": 61000}, "resends_turns": true, "source": "run 0.177.4"},
	{"sdk": "langchain-js", "agent": ["langchainjs-", "/"], "retries": 6, "waits": {"0": 60000}, "stop_word": "billing", "source": "run core 1.5.1"},
	# Browser apps send this header too, so the wait is one that both obey.
	{"sdk": "langchain-js", "agent": ["anthropic/js "], "header": "anthropic-dangerous-direct-browser-access", "retries": 6, "waits": {"0": under_a_minute}, "stop_word": "billing", "source": "run core 1.5.1"},
	{"sdk": "vercel-ai", "agent": [" ai/"], "retries": 2, "waits": {"0": 0, "5.0.0": under_a_minute}, "source": "run 7.1.5"},
	{"sdk": "vercel-ai", "agent": ["ai-sdk", "provider-utils/"], "retries": 2, "waits": {"0": under_a_minute}, "source": "run 7.1.5"},
	# It calls through openai-python, whose version it hides, so the wait is one that all of those obey.
	{"sdk": "openai-agents", "agent": [" agents/python "], "retries": 2, "waits": {"0": 60000}, "envelope": "openai", "source": "read 0.30.0"},
	{"sdk": "litellm", "agent": ["litellm/"], "retries": 2, "waits": {"0": 60000}, "source": "read"},
]

# The user-agent starts with a class name, such as AsyncAzureOpenAI or AnthropicBedrock.
stainless_sdks := [
	{"sdk": "openai-python", "agent": ["openai", "/python "], "retries": 2, "waits": {"0": 60000, "2.52.0": 120000}, "envelope": "openai", "source": "run 2.51.0, 2.52.0, 3.77.0"},
	{"sdk": "openai-node", "agent": ["openai", "/js "], "retries": 2, "waits": {"0": under_a_minute, "6.26.0": no_cap, "7.5.0": 60000}, "envelope": "openai", "source": "run 4.104.0, 6.25.0, 6.26.0, 7.4.0, 7.5.0, 7.83.0"},
	{"sdk": "openai-go", "agent": ["openai", "/go "], "retries": 2, "waits": {"0": under_a_minute, "3.25.0": no_cap, "3.53.0": 8000, "3.67.0": 120000}, "timed": true, "envelope": "openai", "source": "read; run 3.111.0"},
	{"sdk": "openai-java", "agent": ["openai", "/java "], "retries": 2, "waits": {"0": 60000, "4.25.0": no_cap}, "envelope": "openai", "source": "read to 4.52.0"},
	{"sdk": "openai-ruby", "agent": ["openai", "/ruby "], "retries": 2, "waits": {"0": no_cap, "0.79.0": 8000}, "envelope": "openai", "source": "read to 0.80.0"},
	{"sdk": "anthropic-python", "agent": ["anthropic", "/python "], "retries": 2, "waits": {"0": 60000, "1.6.0": no_cap}, "envelope": "anthropic", "source": "run 1.5.0, 1.6.0, 2.25.0"},
	{"sdk": "anthropic-node", "agent": ["anthropic", "/js "], "retries": 2, "waits": {"0": under_a_minute, "0.79.0": no_cap}, "envelope": "anthropic", "source": "run 0.78.0, 0.79.0, 0.125.0, 1.25.0"},
	{"sdk": "anthropic-go", "agent": ["anthropic", "/go "], "retries": 2, "waits": {"0": under_a_minute, "1.27.0": no_cap}, "envelope": "anthropic", "source": "read to 2.27.0"},
	{"sdk": "anthropic-java", "agent": ["anthropic", "/java "], "retries": 2, "waits": {"0": 60000, "2.16.0": no_cap}, "envelope": "anthropic", "source": "read to 2.57.0"},
	{"sdk": "groq-python", "agent": ["groq", "/python "], "retries": 2, "waits": {"0": 60000}, "envelope": "openai", "provider": "groq", "source": "run 1.7.0"},
	{"sdk": "groq-node", "agent": ["groq", "/js "], "retries": 2, "waits": {"0": under_a_minute, "1.1.1": no_cap}, "envelope": "openai", "provider": "groq", "source": "run 0.37.0, 1.1.1, 1.6.0"},
	{"sdk": "together-python", "agent": ["together", "/python "], "retries": 2, "waits": {"0": 60000}, "envelope": "openai", "source": "read 3.7.0"},
	{"sdk": "fireworks-python", "agent": ["fireworks", "/python "], "retries": 2, "waits": {"0": 60000}, "envelope": "openai", "source": "read 1.2.49"},
	{"sdk": "cerebras-python", "agent": ["cerebras", "/python "], "retries": 2, "waits": {"0": 60000}, "envelope": "openai", "source": "read 2.0.0"},
]

other_sdks := [
	{"sdk": "openai-dotnet", "agent": [" openai/"], "retries": 3, "waits": {"0": no_cap}, "envelope": "openai", "source": "read 2.13.0"},
	{"sdk": "google-genai", "agent": ["gl-node/", "google-genai-sdk/"], "endpoint": {"interactions", "decisions"}, "retries": 4, "waits": {"0": 8000}, "envelope": "google", "source": "run 3.12.0"},
	{"sdk": "google-genai", "agent": ["google-genai-sdk/"], "endpoint": {"interactions", "decisions"}, "retries": 4, "waits": {"0": no_cap}, "envelope": "google", "source": "run Python 3.12.0; read Go"},
	{"sdk": "google-genai", "agent": ["google-genai-sdk/"], "retries": 0, "waits": {"0": 0}, "envelope": "google", "source": "run 3.12.0; read Go 1.79.1"},
	{"sdk": "mistral-node", "agent": ["mistral-client-typescript/"], "retries": 0, "waits": {"0": 60000}, "envelope": "mistral", "provider": "mistral", "source": "run 2.7.0"},
	{"sdk": "mistral-python", "agent": ["mistral-client-python/"], "retries": 0, "waits": {"0": 0, "1.11.1": no_cap}, "envelope": "mistral", "provider": "mistral", "source": "run 3.14.0; read 2.5.1"},
	{"sdk": "xai", "agent": ["xaisdk/"], "retries": 4, "waits": {"0": no_cap}, "retries_unavailable": true, "provider": "xai", "source": "run 1.21.0"},
	{"sdk": "cohere-python", "agent": [" cohere/"], "retries": 2, "waits": {"0": 60000}, "source": "read 7.4.0"},
	{"sdk": "ollama-python", "agent": ["ollama-python/"], "retries": 0, "waits": {"0": 0}, "source": "read 0.6.5"},
	# It retries a 5xx, but never a 429.
	{"sdk": "openrouter-python", "agent": [" openrouter", "speakeasy-sdk/python "], "retries": 0, "waits": {"0": 60000}, "envelope": "openai", "provider": "openrouter", "source": "read 1.3.277"},
	{"sdk": "dashscope", "agent": ["dashscope-sdk-python/"], "retries": 2, "waits": {"0": 8000}, "envelope": "dashscope", "provider": "alibaba", "source": "run 2.2.0"},
	{"sdk": "dashscope", "agent": ["dashscope/"], "retries": 0, "waits": {"0": 0}, "envelope": "dashscope", "provider": "alibaba", "source": "read 1.26.2"},
	# AWS SDKs hold a hint to their own random backoff plus 5 s. boto3 goes by botocore's version.
	{"sdk": "boto3", "agent": ["retry-mode#legacy", "botocore#"], "retries": 4, "waits": {"0": 0}, "envelope": "aws", "general": true, "source": "run 1.43.11"},
	{"sdk": "boto3", "agent": ["botocore#"], "retries": 2, "waits": {"0": 0, "1.44.0": 5000}, "envelope": "aws", "general": true, "source": "run 1.43.11, 1.45.11"},
	{"sdk": "boto3", "agent": ["boto3/"], "retries": 2, "waits": {"0": 0, "1.44.0": 5000}, "envelope": "aws", "general": true, "source": "notes"},
	{"sdk": "aws-node", "agent": ["aws-sdk-js/"], "retries": 2, "waits": {"0": 0, "3.1166.0": 5000}, "envelope": "aws", "general": true, "source": "notes; run 3.1199.0"},
	{"sdk": "aws-go", "agent": ["aws-sdk-go-v2/"], "retries": 2, "waits": {"0": 0, "1.48.0": 5000}, "envelope": "aws", "general": true, "source": "read 1.49.0"},
	{"sdk": "azure-node", "agent": ["core-rest-pipeline/"], "retries": 3, "waits": {"0": no_cap}, "general": true, "source": "run 1.25.1"},
	{"sdk": "azure-go", "agent": ["azsdk-go-", "/"], "retries": 3, "waits": {"0": 60000}, "general": true, "source": "read azcore 1.24.0"},
	{"sdk": "azure-python", "agent": ["azsdk-python-", "/"], "retries": 3, "waits": {"0": no_cap}, "general": true, "source": "read"},
]
