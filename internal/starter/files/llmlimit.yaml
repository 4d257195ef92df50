# The filter's configuration. Every setting is optional; docs/configuration.md in
# llmlimit's repository lists them.

# Who is calling. Without this line, each API key is a tenant.
tenant: header:x-team

limits:
  - name: per-team
    rpm: 60
    tpm: 200k
    overrides:
      search: {rpm: 600}
