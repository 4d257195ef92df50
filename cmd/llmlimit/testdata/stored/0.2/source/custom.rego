package llmlimit.custom

upstreams := {"west"} if input.request.headers["x-region"] == "west"

deny contains "Too long an answer." if input.request.max_tokens > 500000

deny contains "Too long a prompt." if input.request.input_tokens > 50000

deny contains "No priority tier." if input.request.service_tier == "priority"

limits contains {"name": "from-rego", "match": {"model": "!gpt-*"}, "rpm": 5} if input.tenant == "trial"
