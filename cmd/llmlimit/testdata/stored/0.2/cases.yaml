# What llmlimit.json did when it was written. Every later release must do the same.
install: [flag, pair]
request: {sdk: openai-python}

cases:
  - name: a pool fails over, with each upstream's key and name for the model
    request: {key: sk-example, model: pooled, retries: 1}
    steps:
      - expect: {upstream: reserved, tenant: search, sent: {headers: {api-key: dummy-value-of-PTU_KEY}, body: {contains: prod-chat}}}
      - upstreams: {reserved: {refuse: quota}}
        expect: {status: 200, upstream: east, headers: {x-ratelimit-limit-requests: 7}, sent: {headers: {x-api-key: dummy-value-of-EAST_KEY}}}
      - request: {headers: {x-region: west}}
        expect: {upstream: west}
      - request: {key: guess}
        expect: {status: 401}

  - name: a conversation's id still names the upstream that made it
    request: {key: sk-example, body: {model: pooled, previous_response_id: resp_1-llmh37d3e62a}, url: "http://gateway/v1/responses"}
    expect: {status: 200, upstream: east, sent: {body: {contains: '"resp_1"'}}}

  - name: prices and a budget in one proxy
    request: {headers: {x-team: ads}, model: gpt-4o}
    steps:
      - request: {service_tier: flex}
        upstream: {usage: {input: 300k, output: 50k}}
        expect: {metrics: {"llmlimit_spend_micros_total{tenant=ads}": 1100000}}
      - expect: {status: 429, reason: "spend:budget/day"}

  - name: an override expires
    request: {headers: {x-team: support}, model: gpt-4o}
    steps:
      - expect: {headers: {x-ratelimit-limit-requests: 30}}
      - wait: 2h
      - expect: {headers: {x-ratelimit-limit-requests: 20}}

  - name: exclusions, in the configuration and in Rego
    steps:
      - request: {model: gpt-4o-mini}
        expect: {headers: {x-ratelimit-limit-requests: absent}}
      - request: {model: o3, headers: {x-team: trial}}
        expect: {headers: {x-ratelimit-limit-requests: 5}}

  - name: rules on the body
    steps:
      - {request: {max_tokens: 600k}, expect: {status: 403, body: {contains: an answer}}}
      - {request: {input_tokens: 60k}, expect: {status: 403, body: {contains: a prompt}}}
      - {request: {service_tier: priority}, expect: {status: 403, body: {contains: priority tier}}}

  - name: an added path
    request: {url: "https://bots.example.com/bots/gpt-5/answer"}
    expect: {headers: {x-ratelimit-limit-requests: 1}}

  - name: a socket
    request: {url: "wss://api.openai.com/v1/responses", sdk: codex, model: gpt-5, turns: 3}
    expect: {turns: 1, class: throttle}

  - name: gRPC
    request: {url: "grpc://api.x.ai/xai_api.Chat/GetCompletion", sdk: xai}
    upstream: {refuse: throttle}
    expect: {headers: {grpc-status: 14}}

  - name: the status is for those listed
    steps:
      - request: {url: "http://gateway/llmlimit/status", method: GET, principal: "spiffe://x/ns/ops/sa/on-call"}
        expect: {status: 200, upstream_calls: 0}
      - request: {url: "http://gateway/llmlimit/status", method: GET, principal: "spiffe://x/ns/ops/sa/intern"}
        expect: {status: 404}
