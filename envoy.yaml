# llmlimit in front of OpenAI and Anthropic, for Envoy 1.35 or later:
#
#   make build && envoy -c envoy.yaml
#   export OPENAI_BASE_URL=http://127.0.0.1:10000/v1 ANTHROPIC_BASE_URL=http://127.0.0.1:10000
#
# Clients keep their own API keys. Metrics are at http://127.0.0.1:9901/stats/prometheus.

admin:
  address:
    socket_address: {address: 127.0.0.1, port_value: 9901}

static_resources:
  listeners:
    - name: llm
      address:
        socket_address: {address: 127.0.0.1, port_value: 10000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: llm
                # A call can be held for 30 s, and a model can then think in silence for minutes.
                stream_idle_timeout: 900s
                # Without this, Envoy answers a WebSocket such as /v1/realtime with 403.
                upgrade_configs: [{upgrade_type: websocket}]
                http_filters:
                  # llmlimit knows a provider by its host. A route rewrites the
                  # host only after all filters have run, so it is done here.
                  - name: provider_host
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          function envoy_on_request(handle)
                            local headers = handle:headers()
                            local anthropic = headers:get("anthropic-version") or headers:get("x-api-key")
                              or (headers:get("authorization") or ""):find(" sk-ant-", 1, true)
                              or (headers:get(":path") or ""):find("^/v1/messages")
                            headers:replace(":authority", anthropic and "api.anthropic.com" or "api.openai.com")
                          end

                  - name: llmlimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
                      config:
                        name: llmlimit
                        # Lets the filter read an error's body before its headers are sent.
                        allow_on_headers_stop_iteration: true
                        # Should the filter fail, calls pass unlimited rather than get a 503.
                        failure_policy: FAIL_OPEN
                        vm_config:
                          vm_id: llmlimit
                          runtime: envoy.wasm.runtime.v8
                          code:
                            local: {filename: build/llmlimit.wasm}
                        configuration:
                          "@type": type.googleapis.com/google.protobuf.StringValue
                          # The output of `llmlimit config FILE` goes here, such as
                          # {"limits": [{"name": "per-key", "rpm": 600, "tpm": 200000}]}
                          value: |
                            {}

                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

                route_config:
                  virtual_hosts:
                    - name: openai
                      domains: [api.openai.com]
                      routes:
                        - name: openai
                          match: {prefix: /}
                          route:
                            cluster: openai
                            timeout: 0s # The default, 15 s, would cut a stream short.
                            # With no retry_on, Envoy retries only the calls that llmlimit asks it to.
                            retry_policy: &retries
                              retry_back_off: {base_interval: 1s, max_interval: 8s}
                              rate_limited_retry_back_off:
                                reset_headers: [{name: retry-after, format: SECONDS}]
                                max_interval: 60s
                    - name: anthropic
                      domains: [api.anthropic.com]
                      routes:
                        - name: anthropic
                          match: {prefix: /}
                          route:
                            cluster: anthropic
                            timeout: 0s
                            retry_policy: *retries

  clusters:
    - name: openai
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      connect_timeout: 10s
      # Each call in progress takes a connection, and the defaults allow 1,024 and 3 retries.
      circuit_breakers: &breakers
        thresholds: [{max_connections: 10000, max_pending_requests: 10000, max_requests: 10000, max_retries: 1000}]
      load_assignment:
        cluster_name: openai
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: api.openai.com, port_value: 443}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          sni: api.openai.com
          common_tls_context:
            validation_context:
              # On Fedora and RHEL this is /etc/pki/tls/certs/ca-bundle.crt, on macOS /etc/ssl/cert.pem.
              trusted_ca: &roots {filename: /etc/ssl/certs/ca-certificates.crt}
              match_typed_subject_alt_names: [{san_type: DNS, matcher: {exact: api.openai.com}}]

    - name: anthropic
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      connect_timeout: 10s
      circuit_breakers: *breakers
      load_assignment:
        cluster_name: anthropic
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: api.anthropic.com, port_value: 443}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          sni: api.anthropic.com
          common_tls_context:
            validation_context:
              trusted_ca: *roots
              match_typed_subject_alt_names: [{san_type: DNS, matcher: {exact: api.anthropic.com}}]

# A wasm filter's metrics have no labels, so these cut them out of the names.
stats_config:
  stats_tags:
    - {tag_name: provider, regex: '^wasmcustom\.llmlimit_.*?(provider=\.=(.*?);\.;)'}
    - {tag_name: model, regex: '^wasmcustom\.llmlimit_.*?(model=\.=(.*?);\.;)'}
    - {tag_name: outcome, regex: '^wasmcustom\.llmlimit_.*?(outcome=\.=(.*?);\.;)'}
    - {tag_name: class, regex: '^wasmcustom\.llmlimit_.*?(class=\.=(.*?);\.;)'}
    - {tag_name: source, regex: '^wasmcustom\.llmlimit_.*?(source=\.=(.*?);\.;)'}
    - {tag_name: reason, regex: '^wasmcustom\.llmlimit_.*?(reason=\.=(.*?);\.;)'}
    - {tag_name: limit, regex: '^wasmcustom\.llmlimit_.*?(limit=\.=(.*?);\.;)'}
    - {tag_name: tenant, regex: '^wasmcustom\.llmlimit_.*?(tenant=\.=(.*?);\.;)'}
    - {tag_name: kind, regex: '^wasmcustom\.llmlimit_.*?(kind=\.=(.*?);\.;)'}
    - {tag_name: meter, regex: '^wasmcustom\.llmlimit_.*?(meter=\.=(.*?);\.;)'}
    - {tag_name: plugin, regex: '^wasmcustom\.llmlimit_.*?(plugin=\.=(.*?);\.;)'}
    - {tag_name: version, regex: '^wasmcustom\.llmlimit_.*?(version=\.=(.*?);\.;)'}
    - {tag_name: policy, regex: '^wasmcustom\.llmlimit_.*?(policy=\.=(.*?);\.;)'}
    - {tag_name: install, regex: '^wasmcustom\.llmlimit_.*?(install=\.=(.*?);\.;)'}
    - {tag_name: upstream, regex: '^wasmcustom\.llmlimit_.*?(upstream=\.=(.*?);\.;)'}
    - {tag_name: account, regex: '^wasmcustom\.llmlimit_.*?(account=\.=(.*?);\.;)'}
