# Hosts that serve only LLM APIs, and need no provider of their own. All traffic to them is LLM
# traffic, and its provider is named as on any other host.
#
#   hosts          Globs.
#   limit_headers  Families from limit_headers.rego, in place of the provider's.
package llmlimit.tables

compatible_hosts contains {"hosts": ["api.cohere.com", "api.cohere.ai", "api.cerebras.ai", "api.sambanova.ai"]}

compatible_hosts contains {"hosts": ["api.together.xyz", "api.together.ai"], "limit_headers": ["together", "together-tokens", "compatible"]}
