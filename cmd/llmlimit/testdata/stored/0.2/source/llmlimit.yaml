# With the Rego beside it, the source of ../llmlimit.json, for the record. Never compile
# it again: that file shows that later releases still run what this one wrote.
name: stored
tenant: header:x-team
host_aliases: {api-openai-com: api.openai.com}
keys: {"sha256:f2d4b279b82ad928": search}
status: {keys: ["sha256:0123456789abcdef"], principals: ["spiffe://*/ns/ops/*", "!*/sa/intern"]}
pools:
  - name: chat
    match: {model: pooled}
    upstreams:
      - {name: reserved, url: "https://acme.openai.azure.com/openai/v1", key_env: PTU_KEY, model: prod-chat}
      - {name: east, url: "https://llm.example.com/v1", api: openai, key_env: EAST_KEY, key_header: x-api-key, tier: 2, weight: 2}
      - {name: west, url: "https://api.openai.com/v1", via: "west.internal:80", key_env: WEST_KEY, tier: 3}
dollar: 0.9
prices:
  gpt-4o:
    input: 2
    output: 10
    web_search: 0.01
    tiers: {flex: 0.5}
    above: {200k: {input: 4, output: 20}}
    providers: {azure: 1.1}
    hosts: {"eu.api.openai.com": 1.2}
limits:
  - name: spend
    match: {tenant: ads}
    budget: {day: 1}
    scope: proxy
    reserve: max
  - name: per-team
    match: {endpoint: "!embed*", model: ["gpt-*", "!gpt-4o-mini"]}
    rpm: 1
    overrides:
      ads: {rpm: 100}
      support:
        - {rpm: 30, until: "2026-01-01T01:00Z"}
        - {rpm: 20}
  - {name: by-upstream, match: {upstream: east}, per: [upstream], rpm: 7}
