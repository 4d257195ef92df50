# Prometheus alerts for llmlimit. docs/operating.md says what to do about each.
groups:
  - name: llmlimit
    rules:
      # increase() cannot see a series' first value, so a new series counts too. README.md has the details.
      # The filter answers the futile retries itself, as "remembered".
      - alert: LlmlimitQuotaSpent
        expr: |
          sum by (job, namespace, provider) (
            increase(llmlimit_refusals_total{class="quota", source="upstream", reason!="unaffordable"}[10m]) > 0
            or increase(llmlimit_refusals_total{class="quota", reason="remembered"}[10m]) > 0
            or (last_over_time(llmlimit_refusals_total{class="quota", source="upstream", reason!="unaffordable"}[10m])
                or last_over_time(llmlimit_refusals_total{class="quota", reason="remembered"}[10m]))
              unless (llmlimit_refusals_total offset 10m
                or last_over_time(llmlimit_refusals_total[1h] offset 10m) unless on (job, instance) llmlimit_info offset 10m)
              and on (job, instance) (last_over_time(llmlimit_info[1h] offset 10m) or min_over_time(envoy_server_uptime[10m]) < 120)
          )
        labels: {severity: critical}
        annotations:
          summary: An account at {{ $labels.provider }} has spent its quota, and retries will not help.

      # This share and the next must last for longer than their windows, so a series' first value cannot decide them.
      - alert: LlmlimitSustainedOverload
        expr: |
          sum by (job, namespace, provider) (rate(llmlimit_refusals_total{class="overload", source!="shadow"}[5m]))
            / sum by (job, namespace, provider) (rate(llmlimit_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} is overloaded, and {{ $value | humanizePercentage }} of calls to it are refused."

      # A failed upstream gets few calls, so its share of failures tells more than their number.
      - alert: LlmlimitUpstreamFailing
        expr: |
          sum by (job, namespace, upstream) (rate(llmlimit_upstream_calls_total{outcome=~"error|refused_upstream"}[5m]))
            / sum by (job, namespace, upstream) (rate(llmlimit_upstream_calls_total{outcome=~"ok|error|refused_upstream"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The upstream {{ $labels.upstream }} refuses or fails {{ $value | humanizePercentage }} of its calls."

      - alert: LlmlimitFilterErrors
        expr: |
          sum by (job, namespace, kind) (
            increase(llmlimit_errors_total[10m]) > 0
            or last_over_time(llmlimit_errors_total[10m]) > 0
              unless (llmlimit_errors_total offset 10m
                or last_over_time(llmlimit_errors_total[1h] offset 10m) unless on (job, instance) llmlimit_info offset 10m)
              and on (job, instance) (last_over_time(llmlimit_info[1h] offset 10m) or min_over_time(envoy_server_uptime[10m]) < 120)
          )
        labels: {severity: warning}
        annotations:
          summary: The filter has {{ $labels.kind }} errors. The proxy's log has the cause.

      - alert: LlmlimitConfigurationRefused
        expr: count by (job, namespace, plugin) (llmlimit_info{policy="refused"} == 1)
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} proxies cannot read the configuration of {{ $labels.plugin }}, and pass every call."

      # A filter that has failed open keeps its series, which stand still while the proxy forwards calls.
      # Envoy counts scrapes as requests too, and Istio spells the cluster's label in its own way.
      # A new series is a counted call, though its rate is 0.
      - alert: LlmlimitStoppedCounting
        expr: |
          sum by (job, namespace, instance) (rate(llmlimit_calls_total[10m])) == 0
            and sum by (job, namespace, instance) (rate(llmlimit_calls_total[1h] offset 10m)) > 0.05
            and (
              sum by (job, namespace, instance) (rate(envoy_cluster_upstream_rq_total{envoy_cluster_name!~"prometheus_stats|xds.*", cluster_name!~"prometheus_stats|xds.*"}[10m])) > 0.05
              or sum by (job, namespace, instance) (rate(istio_requests_total{reporter!="destination"}[10m])) > 0.05
            )
            unless on (job, namespace, instance) (llmlimit_calls_total unless llmlimit_calls_total offset 10m and on (job, instance) llmlimit_info offset 10m)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} forwards traffic but has counted no LLM call for 10 minutes, so its limits may be off."

      # Proxies that could not fetch or load the module start without it, and have no series at all.
      - alert: LlmlimitMissing
        expr: |
          count by (job, namespace, plugin) (max_over_time(llmlimit_info[2h]) == 1)
            unless count by (job, namespace, plugin) (llmlimit_info == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No proxy runs the plugin {{ $labels.plugin }} any more.

      - alert: LlmlimitPoliciesDiffer
        expr: count by (job, namespace, plugin) (count by (job, namespace, plugin, policy) (llmlimit_info == 1)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Replicas of the plugin {{ $labels.plugin }} run {{ $value }} different policies.

      - alert: LlmlimitFleetDown
        expr: count by (job, namespace, plugin) (llmlimit_fleet_up == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replicas of the plugin {{ $labels.plugin }} cannot reach the rate limit service."
