request: {url: "http://llm.internal/v1/chat/completions", model: gpt-5, sdk: openai-python, retries: 2}
cases:
  - name: search fills the first tier, with the vendor's key
    request: {key: example-key-of-search}
    expect:
      tenant: search
      upstream: openai
      sent:
        host: api.openai.com
        headers: {authorization: Bearer dummy-value-of-OPENAI_KEY}

  - name: search spills over when the money runs out
    request: {key: example-key-of-search}
    upstreams:
      openai: {refuse: quota}
    expect: {status: 200, tries: 2, upstream: sweden}

  - name: patients start in the EU
    request: {key: example-key-of-patients}
    expect:
      upstream: sweden
      sent:
        host: acme-se.openai.azure.com
        path: /openai/v1/chat/completions
        headers: {api-key: dummy-value-of-SWEDEN_KEY, authorization: absent}
        body: {contains: '"model":"prod-chat"'}

  - name: patients fail rather than leave the EU
    request: {key: example-key-of-patients}
    upstreams:
      sweden: {refuse: quota}
      france: {refuse: quota}
    expect:
      class: quota
      upstream: france
      metrics:
        llmlimit_upstream_calls_total{upstream=openai}: 0

  - name: patients cannot pass the pool by
    request: {key: example-key-of-patients, model: gpt-4o}
    expect: {status: 403, upstream_calls: 0}

  - name: a stranger gets no vendor's key
    request: {key: a-guess}
    expect: {status: 401, upstream: absent}
