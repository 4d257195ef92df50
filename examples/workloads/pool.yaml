# With no pools in --config, these upstreams form one. The run without the filter has only the first.
title: 150% of a provisioned deployment, and two accounts behind it that each fail once
provider:
  latency: [0.5s, 4s]
upstreams:
  - {name: reserved, dialect: azure, limits: {rpm: 2400, tpm: 400k}, spent: 90%}
  - name: east
    dialect: azure
    tier: 2
    weight: 2
    events:
      - {at: 40s, unreachable: 20s}
  - name: openai
    tier: 2
    events:
      - {at: 80s, quota: spent}
      - {at: 100s, quota: topped-up}
proxy_retries: 2
callers:
  - {name: sdk, team: search, per_minute: 450, for: 2m, input: [200, 3000]}
  - {name: script, team: reports, sdk: curl, per_minute: 90, for: 2m, input: [200, 3000]}
