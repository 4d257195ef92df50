# A batch job takes all it can get, on the key that a chat service also uses.
# The filter takes no sides unless a policy gives the chat service a higher priority.
title: A batch job beside a chat service
provider:
  dialect: openai
  limits: {rpm: 5000, tpm: 500k}
  latency: [0.5s, 8s]
callers:
  - name: batch
    headers: {x-team: batch}
    loops: 100
    for: 3m
    input: [1000, 3000]
  - name: chat
    sdk: openai-node
    headers: {x-team: chat}
    per_minute: 60
    for: 3m
    input: [200, 2000]
    stream: true
