install: [flag, pair, single]
config:
  limits:
    - {name: tokens, tpm: 6000}
    - {name: slow, match: {model: slow}, rpm: 6, burst: {rpm: 1}, max_wait: 12s}
cases:
  - name: each turn is charged, until the limit refuses one
    request: {url: "wss://api.openai.com/v1/responses", turns: 5, sdk: codex}
    upstream: {usage: {input: 3000, cache_read: 500, output: 400}}
    expect:
      status: 101
      turns: 2
      upstream_calls: 2
      class: throttle
      reason: tokens:tpm
      headers: {retry-after: 5..20}
      closed: absent
      metrics: {"llmlimit_tokens_total{kind=cache_read}": 1000}

  - name: a client that retries opens another socket
    request: {url: "wss://api.openai.com/v1/responses", retries: 1}
    upstream: [{refuse: throttle, headers: {retry-after: 3}}, {}]
    expect: {turns: 1, tries: 2, took: 3s..4s}

  - name: a turn is held
    request: {url: "wss://api.openai.com/v1/responses", turns: 2, model: slow}
    expect: {turns: 2, held: 10s..10.1s, sent: {body: {contains: response.create}}}

  - name: Realtime
    request: {url: "wss://api.openai.com/v1/realtime?model=voice", turns: 2}
    upstream: {usage: {input: 7000}}
    expect: {turns: 1, body: {contains: [response.done, rate_limit_exceeded]}}

  - name: Gemini Live
    request: {url: "wss://generativelanguage.googleapis.com/ws/a.BidiGenerateContent", turns: 2, model: live}
    steps:
      - upstream: {refuse: overload}
        expect: {turns: 0, class: overload, closed: {contains: 1011 UNAVAILABLE}}
      - upstream: {usage: {input: 7000}}
        expect: {turns: 1, closed: {contains: RESOURCE_EXHAUSTED}, metrics: {"llmlimit_tokens_total{model=live}": 7000}}
      - expect: {status: 429, turns: 0}

  - name: messages of the case's own, and a connection that breaks
    request: {url: "wss://api.openai.com/v1/responses", body: {type: response.create, model: own}}
    upstream: {events: [{type: response.output_text.delta, delta: Hello}], disconnect: true}
    expect: {ending: reset, metrics: {"llmlimit_calls_total{model=own,outcome=cut_off}": 1}}

  - name: gRPC
    request: {url: "grpc://api.x.ai/xai_api.Chat/GetCompletion", sdk: xai, model: grok}
    steps:
      - upstream: {refuse: quota}
        expect: {class: quota, headers: {grpc-status: 8, grpc-retry-pushback-ms: -1}}
      - upstream: {usage: {input: 6000, cache_read: 100, output: 800, reasoning: 200}}
        expect: {class: none, metrics: {"llmlimit_tokens_total{model=grok}": 7100, "llmlimit_tokens_total{kind=reasoning}": 200}}
      - expect: {headers: {grpc-status: 14}, upstream_calls: 0}
      - request: {retries: 1}
        expect: {class: none, tries: 2}
