# What error messages mean, where no code settles it. The first row that fits
# applies, so a phrase that would mislead is outranked by a row above it.
#
# Phrases are matched against response.error.words: the message in lower case,
# with each number replaced by #. A message can echo a prompt, so a phrase
# counts only as far as the status allows:
#
#   loose  Anywhere, but only where the status or a code says 429.
#   sure   The same, and in other errors too. In a complaint about the request,
#          such as a plain 400, only in the server's own opening words.
#   spent  Like sure, but it names a thing, and counts only in a clause which says
#          that something has run out. This reads wording that no list foresees.
#
# A comment names providers known for such messages. Other phrases are variants.
package llmlimit.tables

# Throttles that borrow a quota's words and codes. These outrank the codes too.
overriding_phrases := [
	{"reason": "concurrency", "sure": ["in-flight requests"], "loose": ["concurrency allocated quota"]}, # OpenRouter, Alibaba
	{"reason": "upstream-limit", "sure": ["rate-limited upstream"]}, # OpenRouter
	# Alibaba sends the link below with spent allowances too.
	{"reason": "allowance", "loose": ["free allocated quota", "hour allocated quota", "week allocated quota", "month allocated quota", "quota has been exhausted. the quota will reset"]},
	{"reason": "rate-limit", "loose": ["increase your quota limit", "spend-based rate limit", "error-code#token-limit"]}, # Gemini, Alibaba
	{"reason": "rate-limit", "loose": ["not your usage limit", "not your quota", "not a quota", "not a billing"]}, # A quota named only to rule it out
]

phrases := array.concat(array.concat(size_and_pace_phrases, quota_phrases), vaguer_phrases)

size_and_pace_phrases := [
	# A gateway can give these any status.
	{"reason": "none", "sure": ["maximum context length", "exceeds the context window", "prompt is too long", "input is too long"]},
	{"reason": "too-large", "sure": ["request too large for"]}, # OpenAI, Groq
	{"reason": "peak-size", "sure": ["maximum usage size allowed during peak"]}, # Azure
	{"reason": "unaffordable", "sure": ["can only afford", "or fewer max_tokens", "prompt tokens limit exceeded", "required for long context", "required for fast mode"]}, # OpenRouter, Anthropic
	{
		"reason": "ramp",
		"sure": ["usage increase rate", "rate increased too quickly", "rate growth limit"], # Anthropic, Alibaba, MiniMax
		"loose": ["acceleration limit", "increased too", "increasing too", "ramp up", "ramp limit", "ramp rate", "ramping", "request burst", "sudden increase", "增长过快", "突增"],
	},
]

quota_phrases := [
	{
		"reason": "balance",
		"sure": [
			"balance is too low", "balance too low", "out of extra usage", # Anthropic
			"insufficient balance", "insufficient account", "balance is insufficient", # DeepSeek, MiniMax, Kimi
			"balance exhausted", "balance is exhausted", "balance is depleted", "positive balance",
			"insufficient credit", "insufficient funds", "not enough credit", "out of credit", "no credits", # OpenRouter, OpenAI
			"credits are depleted", "credits exhausted", "credits are exhausted", "credits have been exhausted", # Gemini
			"used all available credits", "have any credits", # xAI
			"account is in good standing", "overdue", "in arrears", "unpaid invoice", # Alibaba, Volcengine
			"dunning", "payment instrument", "delinquent", "past due", "payment required", # Google, Bedrock
			"余额不足", "欠费", # Zhipu, SiliconFlow
		],
		"loose": ["insufficient_quota", "insufficient quota", "exceeded_current_quota_error", "account is not active"], # Relayed as text
	},
	{
		"reason": "spend-limit",
		"sure": [
			"reached your specified", "api usage limit", # Anthropic
			"billing hard limit", "billing limit", # OpenAI, Cohere
			"spending limit", "spend limit", "spending cap", "spend cap", "spend alert", # xAI, Fireworks, Gemini, Groq
			"key limit exceeded", "budget limit", # OpenRouter
			"budget has been exceeded", "exceededbudget", "budget exceeded", "exceeded budget", "crossed budget", # LiteLLM
		],
	},
	# The window that is said to be spent outranks one that is only named, as a sales pitch does.
	{"reason": "daily-limit", "spent": ["daily", "per day", "per-day", "per_day", " tpd", " rpd", "today", "每日", "今日"]},
	{"reason": "allowance", "spent": ["weekly", "monthly", "hourly", "per month", "per week", "per hour", " rph", " tph"]},
	{"reason": "rate-limit", "spent": ["per min", "per-min", "per second", " rpm", " tpm", "每分钟"]},
	{
		"reason": "daily-limit",
		"sure": ["too many tokens per day", "daily limit", "daily quota", "daily usage limit", "daily free"], # Bedrock, Cloudflare
		"loose": [
			"per day", "per-day", "per_day", "perday", "/ day", "/day", "daily", "byday", " tpd", " rpd", "_rpd",
			"today's", "for today", "tomorrow", "每日", "今日", "当日",
		],
	},
	{
		"reason": "allowance",
		"sure": [
			"free allocated quota", "free tier of the model", "free quota", "free usage", # Alibaba, xAI
			"billing cycle", "usage_limit_reached", "usage credits are required", "reached your usage limit", "hit your usage limit", # Kimi, OpenAI
			"#-hour usage limit", "weekly usage limit", "monthly usage limit", "monthly limit", "monthly quota", # MiniMax, Ollama
			"included credits", "plan has expired", "subscription has expired", "trial has expired", # Hugging Face
			"额度不足", "额度已用", "配额不足", "配额已用", # One API
		],
		"loose": [
			"per month", "/ month", "/month", "monthly", "this month", "per week", "weekly", # Cohere, Zhipu
			"-month", "-week", "#-day", "storage limit", # Alibaba, Kimi
			"per hour", "per-hour", "/hour", "/ hour", " rph", " tph", "hourly", "#-hour", "#h limit", # Cerebras, SiliconFlow, Ollama, Volcengine
			"plan does not", "package has expired", "to restore access", "解除限制", # Zhipu
			"resets #am", "resets #pm", "resets #:#am", "resets #:#pm", # Anthropic
			"使用上限", "用量上限", "小时", "每周", "本周", "每月", "本月", "到期", # Zhipu, MiniMax
		],
	},
]

vaguer_phrases := [
	{
		"reason": "rate-limit",
		"loose": [
			"per min", "per-min", "per_min", "permin", "/ min", "/minute", "/min ", "/min.", "/min)", "per second", "per-second",
			" rpm", " tpm", "(rpm", "(tpm", "_rpm", "qps", "qpm", "每分钟", "每秒",
			"exhausted your capacity", # Google: the caller's own, with a wait that tells how long
			"quota exceeded for", "ai.google.dev/gemini-api/docs/rate-limits", "allocated quota exceeded", # Google, Alibaba
		],
	},
	{"reason": "shared-pool", "loose": ["error-code-#", "resource exhausted. please try", "resource exhausted, please try"]}, # Vertex
	{
		"reason": "capacity",
		"sure": [
			"overloaded", "high demand", "high load", "heavy load", # Anthropic, Gemini, MiniMax
			"too busy", "server is busy", "server busy", "system is busy", "service is busy", "model is busy", # DeepSeek, Ollama
			"at capacity", "over capacity", "out of capacity", "no capacity", "enough capacity", # xAI, Groq, Vertex, Mistral
			"capacity exceeded", "capacity temporarily exceeded", "insufficient capacity", "system capacity", # Cloudflare, Alibaba
			"serviceunavailableexception", "bedrock is unable to process", # Bedrock, relayed as text
			"unable to start processing", "temporarily unable to process", # DeepSeek, Azure
			"no slots available", "queue is full", # llama.cpp, SGLang
			"负载已饱和", "负载较高", "访问量过大", "繁忙", "过载", # One API, MiniMax, Zhipu
		],
		"loose": [
			"capacity", "high traffic", "busy", "congest", "负载",
			"sufficient resources", "processing too many requests", # OpenAI's flex tier
			"heavy traffic", "high volume", "volume of traffic", "heavy demand", "peak load", "flex processing", "resource unavailable", "高峰", "拥挤",
		],
		"spent": ["capacity", "算力"],
	},
	{"reason": "concurrency", "sure": ["too many concurrent"], "loose": ["concurren", "parallel request", "并发"], "spent": ["concurren", "simultaneous", "并发"]},
	{"reason": "balance", "sure": ["exceeded your current quota"]}, # OpenAI, relayed without its code
	{"reason": "balance", "spent": ["credit", "balance", "funds", "wallet", "prepaid", "prepayment", "余额", "积分"]},
	{"reason": "spend-limit", "spent": ["budget", "spending", "spend ", "cost limit", "billing", "预算", "消费"]},
	# A limit with no window is a short one if the caller is told to come back soon.
	{"reason": "rate-limit", "loose": ["usage limits. please try again", "again shortly", "in a moment", "wait a moment", "wait a bit", "few seconds"]}, # Fireworks
	{
		"reason": "allowance",
		"sure": ["quota exhausted", "out of quota", "insufficient quota", "quota is exhausted", "quota has been exhausted"],
		"loose": ["usage limit", "usage quota", "used up", "no quota"],
		"spent": ["usage limit", "usage cap", "usage quota", "额度", "用量"],
	},
	{
		"reason": "rate-limit",
		"sure": ["rate limit exceeded", "rate limit is exceeded", "rate limit reached", "too many requests", "throttlingexception"],
		"loose": ["rate limit", "rate-limit", "ratelimit", "too frequent", "too quickly", "速率", "频率", "频繁", "限流"],
		"spent": ["rate limit", "request rate", "速率", "频率"],
	},
	# Throttles often end with a sales pitch, so these count only where nothing above is named.
	{
		"reason": "allowance",
		"loose": ["paused", "suspended", "terminated", "deactivated", "has expired", "resets #:", "allowance", "限额将在"], # Volcengine, Anthropic
		"spent": [" plan", "subscription", "membership", "trial", "allowance", "套餐", "配额", "订阅"],
	},
	{"reason": "balance", "loose": ["your balance", "account balance", "credit balance", "credits", "recharge", "top up", "top-up", "payment", "充值"]},
]

# A throttle comes as a 429. Under these statuses a spent quota lasts, and a sales pitch is the cause.
denying_statuses := {400, 401, 403}

denying_phrases := [
	{"reason": "allowance", "spent": ["quota"]}, # Azure
	{"reason": "balance", "sure": ["plan and billing", "billing details", "recharge", "top up", "add credits", "purchase credits", "充值"]},
]

# A clause with one of these says that something has run out.
spent_words := [
	"exceed", "exhaust", "reached", "breach", "deplet", "insufficient", "not enough", "too low", "negative", "is empty",
	"out of", "run out", "ran out", "used up", "used all", " hit ", "expired", "has ended", "inactive", "not active",
	"不足", "用尽", "用完", "耗尽", "已达", "达到", "超出", "超过", "超限", "过期", "到期",
]

# A clause with one of these is about the request or the network, whatever else it names.
other_subjects := ["thinking", "reasoning", "context", "_tokens", "length", " size", "balancer", "timeout", "deadline", "retry budget"]

# A sales pitch has a clause of its own, and so is not read with the cause.
clause_ends := {mark: "\n" | some mark in [". ", ", ", "; ", ": ", "! ", "? ", " - ", "—", "。", "，", "；", "：", "！"]}

# The statuses of a complaint about the request, whose message may quote it.
echoing_statuses := {400, 404, 413, 415, 422}

# A message that opens with one of these is about the account, up to its first quotation.
account_openings := [
	"you ", "you'", "you’", "your ", "account ", "organization ", "workspace ", "access denied", "sorry", "insufficient ",
	"this account ", "this organization ", "this workspace ", "this project ", "this team ", "this key ", "this api key ",
	"您", "账户", "账号",
]

quotation_marks := [":", `"`, "`", " '", "“", "[", "{", "(", "：", "「"]

# Gateways that quote an upstream's error open with one of these. The quoted message is read instead.
relay_openings := [
	"an error occurred when calling azure openai", # Azure, with a data source
	"litellm.",
	"provider returned error", # OpenRouter
]
