request:
  url: https://api.acme.example/v1/chat/completions
  headers: {acme-pass: first-example-pass}

cases:
  - name: its limit headers get the usual spelling
    upstream:
      headers: {acme-calls-limit: 50, acme-calls-remaining: 49, acme-calls-reset: 12}
    expect:
      headers:
        x-ratelimit-limit-requests: 50
        x-ratelimit-remaining-requests: 49
        x-ratelimit-reset-requests: 12s
      metrics: {"llmlimit_calls_total{provider=acme}": 1}

  - name: its code for a ramp is known
    upstream:
      status: 429
      body: {error: {code: E42, message: Not so fast.}}
    expect:
      class: acceleration
      headers: {x-should-retry: true}

  - name: its words for a quota are known
    steps:
      - upstream:
          status: 429
          body: {error: {message: Your wallet is empty.}}
        expect:
          class: quota
          headers: {x-should-retry: false}

  - name: an output token costs four
    config:
      limits: [{name: acme-quota, tpm: 10k, count: provider}]
    upstream:
      usage: {input: 100, output: 50}
    expect:
      metrics: {"llmlimit_used_total{meter=tokens}": 300}
