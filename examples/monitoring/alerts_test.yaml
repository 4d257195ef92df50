# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: the first quota refusal fires, and a limit of our own does not
    interval: 1m
    input_series:
      - {series: 'llmlimit_info{instance="a", plugin="default"}', values: 1x60}
      - {series: 'llmlimit_refusals_total{instance="a", provider="openai", class="quota", source="upstream", reason="balance"}', values: _x20 1x40}
      - {series: 'llmlimit_refusals_total{instance="a", provider="groq", class="quota", source="local", reason="daily:rpd"}', values: 0+5x60}
      - {series: 'llmlimit_refusals_total{instance="a", provider="azure", class="quota", source="local", reason="remembered"}', values: 0x45 1+1x15}
      # Prometheus has only just found this proxy, whose refusals are old.
      - {series: 'llmlimit_info{instance="b", plugin="default"}', values: _x20 1x40}
      - {series: 'llmlimit_refusals_total{instance="b", provider="gemini", class="quota", source="upstream", reason="balance"}', values: _x20 7x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: LlmlimitQuotaSpent}
      - eval_time: 21m
        alertname: LlmlimitQuotaSpent
        exp_alerts:
          - exp_labels: {severity: critical, provider: openai}
            exp_annotations: {summary: "An account at openai has spent its quota, and retries will not help."}
      - {eval_time: 40m, alertname: LlmlimitQuotaSpent}
      - eval_time: 50m
        alertname: LlmlimitQuotaSpent
        exp_alerts:
          - exp_labels: {severity: critical, provider: azure}
            exp_annotations: {summary: "An account at azure has spent its quota, and retries will not help."}

  - name: a new series fires after a missed scrape, a restart or a start, and an old one does not
    interval: 1m
    input_series:
      - {series: 'llmlimit_info{instance="missed"}', values: 1x10 stale _x9 1x20}
      - {series: 'llmlimit_refusals_total{instance="missed", provider="openai", class="quota", source="upstream", reason="balance"}', values: _x21 1x20}
      - {series: 'llmlimit_refusals_total{instance="missed", provider="gemini", class="quota", source="upstream", reason="balance"}', values: 7x10 stale _x9 7x20}
      - {series: 'llmlimit_info{instance="restarted"}', values: 1x40}
      - {series: 'llmlimit_refusals_total{instance="restarted", provider="azure", class="quota", source="local", reason="remembered"}', values: 1x5 stale _x14 1x20}
      - {series: 'llmlimit_info{instance="new"}', values: _x21 1x20}
      - {series: 'envoy_server_uptime{instance="new"}', values: _x21 30+60x20}
      - {series: 'llmlimit_refusals_total{instance="new", provider="groq", class="quota", source="upstream", reason="balance"}', values: _x21 1x20}
      - {series: 'llmlimit_errors_total{instance="new", kind="policy"}', values: _x21 1x20}
      - {series: 'llmlimit_errors_total{instance="new", kind="state"}', values: _x21 0x20}
      - {series: 'llmlimit_errors_total{instance="missed", kind="internal"}', values: 7x10 stale _x9 7x20}
    alert_rule_test:
      - eval_time: 22m
        alertname: LlmlimitQuotaSpent
        exp_alerts:
          - exp_labels: {severity: critical, provider: openai}
            exp_annotations: {summary: "An account at openai has spent its quota, and retries will not help."}
          - exp_labels: {severity: critical, provider: azure}
            exp_annotations: {summary: "An account at azure has spent its quota, and retries will not help."}
          - exp_labels: {severity: critical, provider: groq}
            exp_annotations: {summary: "An account at groq has spent its quota, and retries will not help."}
      - eval_time: 22m
        alertname: LlmlimitFilterErrors
        exp_alerts:
          - exp_labels: {severity: warning, kind: policy}
            exp_annotations: {summary: The filter has policy errors. The proxy's log has the cause.}
      - {eval_time: 35m, alertname: LlmlimitQuotaSpent}
      - {eval_time: 35m, alertname: LlmlimitFilterErrors}

  - name: an overload must last
    interval: 1m
    input_series:
      - {series: 'llmlimit_calls_total{provider="anthropic"}', values: 0+100x30}
      - {series: 'llmlimit_refusals_total{provider="anthropic", class="overload", source="upstream"}', values: 0+20x30}
      - {series: 'llmlimit_calls_total{provider="openai"}', values: 0+100x30}
      - {series: 'llmlimit_refusals_total{provider="openai", class="overload", source="upstream"}', values: 0x10 90x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: LlmlimitSustainedOverload}
      - eval_time: 22m
        alertname: LlmlimitSustainedOverload
        exp_alerts:
          - exp_labels: {severity: warning, provider: anthropic}
            exp_annotations: {summary: "anthropic is overloaded, and 20% of calls to it are refused."}

  - name: an upstream that fails its few test calls fires, and one that spills over or recovers does not
    interval: 1m
    input_series:
      - {series: 'llmlimit_upstream_calls_total{upstream="dark", outcome="ok"}', values: 500x30}
      - {series: 'llmlimit_upstream_calls_total{upstream="dark", outcome="error"}', values: 0+15x30}
      - {series: 'llmlimit_upstream_calls_total{upstream="full", outcome="ok"}', values: 0+600x30}
      - {series: 'llmlimit_upstream_calls_total{upstream="full", outcome="refused_upstream"}', values: 0+60x30}
      - {series: 'llmlimit_upstream_calls_total{upstream="back", outcome="ok"}', values: 0x5 600+600x24}
      - {series: 'llmlimit_upstream_calls_total{upstream="back", outcome="error"}', values: 0+15x5 75x24}
    alert_rule_test:
      - {eval_time: 8m, alertname: LlmlimitUpstreamFailing}
      - eval_time: 15m
        alertname: LlmlimitUpstreamFailing
        exp_alerts:
          - exp_labels: {severity: warning, upstream: dark}
            exp_annotations: {summary: The upstream dark refuses or fails 100% of its calls.}

  - name: one error fires, and then clears
    interval: 1m
    input_series:
      - {series: 'llmlimit_errors_total{kind="policy"}', values: 0x5 1x25}
      - {series: 'llmlimit_errors_total{kind="internal"}', values: 0x30}
    alert_rule_test:
      - eval_time: 7m
        alertname: LlmlimitFilterErrors
        exp_alerts:
          - exp_labels: {severity: warning, kind: policy}
            exp_annotations: {summary: The filter has policy errors. The proxy's log has the cause.}
      - {eval_time: 20m, alertname: LlmlimitFilterErrors}

  - name: a refused configuration fires until it is mended
    interval: 1m
    input_series:
      - {series: 'llmlimit_info{instance="a", plugin="llm.llmlimit", policy="refused"}', values: 1x5 0x5}
      - {series: 'llmlimit_info{instance="b", plugin="llm.llmlimit", policy="refused"}', values: 1x5 0x5}
      - {series: 'llmlimit_info{instance="c", plugin="default", policy="old"}', values: 1x10}
    alert_rule_test:
      - eval_time: 1m
        alertname: LlmlimitConfigurationRefused
        exp_alerts:
          - exp_labels: {severity: critical, plugin: llm.llmlimit}
            exp_annotations: {summary: "2 proxies cannot read the configuration of llm.llmlimit, and pass every call."}
      - {eval_time: 8m, alertname: LlmlimitConfigurationRefused}

  - name: a filter that stops differs from traffic that stops
    interval: 1m
    input_series:
      - {series: 'llmlimit_calls_total{instance="envoy"}', values: 0+60x60 3600x20}
      - {series: 'envoy_cluster_upstream_rq_total{instance="envoy", envoy_cluster_name="llm"}', values: 0+60x80}
      - {series: 'llmlimit_calls_total{instance="istio"}', values: 0+60x60 3600x20}
      - {series: 'istio_requests_total{instance="istio", reporter="source"}', values: 0+60x80}
      - {series: 'llmlimit_info{instance="new-model"}', values: 1x80}
      - {series: 'llmlimit_calls_total{instance="new-model", model="old"}', values: 0+60x60 3600x20}
      - {series: 'llmlimit_calls_total{instance="new-model", model="new"}', values: _x70 5x10}
      - {series: 'envoy_cluster_upstream_rq_total{instance="new-model", envoy_cluster_name="llm"}', values: 0+60x80}
      - {series: 'llmlimit_calls_total{instance="idle"}', values: 0+60x60 3600x20}
      - {series: 'envoy_cluster_upstream_rq_total{instance="idle", envoy_cluster_name="llm"}', values: 0+60x60 3600x20}
      - {series: 'envoy_cluster_upstream_rq_total{instance="idle", envoy_cluster_name="prometheus_stats"}', values: 0+12x80}
      - {series: 'llmlimit_calls_total{instance="idle-sidecar"}', values: 0+60x60 3600x20}
      - {series: 'envoy_cluster_upstream_rq_total{instance="idle-sidecar", cluster_name="prometheus_stats"}', values: 0+12x80}
    alert_rule_test:
      - {eval_time: 65m, alertname: LlmlimitStoppedCounting}
      - eval_time: 75m
        alertname: LlmlimitStoppedCounting
        exp_alerts:
          - exp_labels: {severity: critical, instance: envoy}
            exp_annotations: {summary: "envoy forwards traffic but has counted no LLM call for 10 minutes, so its limits may be off."}
          - exp_labels: {severity: critical, instance: istio}
            exp_annotations: {summary: "istio forwards traffic but has counted no LLM call for 10 minutes, so its limits may be off."}

  - name: a plugin that is gone differs from a pod that is replaced
    interval: 1m
    input_series:
      - {series: 'llmlimit_info{instance="a", plugin="gone"}', values: 1x10 stale}
      - {series: 'llmlimit_info{instance="a", plugin="moved"}', values: 1x10 stale}
      - {series: 'llmlimit_info{instance="b", plugin="moved"}', values: _x12 1x20}
    alert_rule_test:
      - eval_time: 25m
        alertname: LlmlimitMissing
        exp_alerts:
          - exp_labels: {severity: critical, plugin: gone}
            exp_annotations: {summary: No proxy runs the plugin gone any more.}

  - name: a rollout that sticks differs from one that ends
    interval: 1m
    input_series:
      - {series: 'llmlimit_info{instance="a", plugin="stuck", policy="old"}', values: 1x30}
      - {series: 'llmlimit_info{instance="b", plugin="stuck", policy="new"}', values: 1x30}
      - {series: 'llmlimit_info{instance="a", plugin="done", policy="old"}', values: 1x5 0x25}
      - {series: 'llmlimit_info{instance="a", plugin="done", policy="new"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: LlmlimitPoliciesDiffer}
      - eval_time: 20m
        alertname: LlmlimitPoliciesDiffer
        exp_alerts:
          - exp_labels: {severity: warning, plugin: stuck}
            exp_annotations: {summary: Replicas of the plugin stuck run 2 different policies.}

  - name: an outage of the service must last
    interval: 1m
    input_series:
      - {series: 'llmlimit_fleet_up{instance="a", plugin="cut-off"}', values: 1 0x10}
      - {series: 'llmlimit_fleet_up{instance="b", plugin="cut-off"}', values: 1 0x10}
      - {series: 'llmlimit_fleet_up{instance="a", plugin="blip"}', values: 1x5 0 0 1x5}
    alert_rule_test:
      - eval_time: 7m
        alertname: LlmlimitFleetDown
        exp_alerts:
          - exp_labels: {severity: warning, plugin: cut-off}
            exp_annotations: {summary: "2 replicas of the plugin cut-off cannot reach the rate limit service."}
