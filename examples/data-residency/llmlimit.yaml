keys:
  "sha256:62167cce29478cc3": search
  "sha256:17c10a49e14912a1": patients
pools:
  - name: chat
    match: {model: gpt-5}
    upstreams:
      - {name: openai, url: "https://api.openai.com/v1", key_env: OPENAI_KEY}
      - {name: sweden, url: "https://acme-se.openai.azure.com/openai/v1", key_env: SWEDEN_KEY, model: prod-chat, tier: 2}
      - {name: france, url: "https://acme-fr.openai.azure.com/openai/v1", key_env: FRANCE_KEY, model: prod-chat, tier: 3}
