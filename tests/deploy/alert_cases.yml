# For `promtool test rules`. The server "bad" has every trouble, and "good" comes close to each.
rule_files:
  - ../../deploy/prometheus/alerts.yml

tests:
  - interval: 1m
    input_series:
      - series: 'up{job="tokenmill", instance="bad"}'
        values: 0x20
      - series: 'up{job="tokenmill", instance="good"}'
        values: 1x10 0x2 1x7
      - series: 'vllm:admission_rejections_total{job="tokenmill", instance="bad"}'
        values: 0+1x20
      - series: 'vllm:admission_rejections_total{job="tokenmill", instance="good"}'
        values: 3x20
      - series: 'vllm:num_requests_waiting{job="tokenmill", instance="bad"}'
        values: 5x20
      - series: 'vllm:num_requests_waiting{job="tokenmill", instance="good"}'
        values: 5x7 0 5x7 0 5x2
      - series: 'vllm:kv_cache_usage_perc{job="tokenmill", instance="bad"}'
        values: 0.95x20
      - series: 'vllm:kv_cache_usage_perc{job="tokenmill", instance="good"}'
        values: 0.85x20
      - series: 'vllm:num_preemptions_total{job="tokenmill", instance="bad"}'
        values: 0+1x20
      - series: 'vllm:num_preemptions_total{job="tokenmill", instance="good"}'
        values: 0x9 4x10
      - series: 'vllm:time_to_first_token_seconds_bucket{job="tokenmill", instance="bad", le="10.0"}'
        values: 0+90x20
      - series: 'vllm:time_to_first_token_seconds_bucket{job="tokenmill", instance="good", le="10.0"}'
        values: 0+96x20
      - series: 'vllm:time_to_first_token_seconds_bucket{job="tokenmill", instance="bad", le="20.0"}'
        values: 0+100x20
      - series: 'vllm:time_to_first_token_seconds_bucket{job="tokenmill", instance="good", le="20.0"}'
        values: 0+100x20
      - series: 'vllm:time_to_first_token_seconds_bucket{job="tokenmill", instance="bad", le="+Inf"}'
        values: 0+100x20
      - series: 'vllm:time_to_first_token_seconds_bucket{job="tokenmill", instance="good", le="+Inf"}'
        values: 0+100x20
      - series: 'vllm:inter_token_latency_seconds_bucket{job="tokenmill", instance="bad", le="0.5"}'
        values: 0+90x20
      - series: 'vllm:inter_token_latency_seconds_bucket{job="tokenmill", instance="good", le="0.5"}'
        values: 0+96x20
      - series: 'vllm:inter_token_latency_seconds_bucket{job="tokenmill", instance="bad", le="0.75"}'
        values: 0+100x20
      - series: 'vllm:inter_token_latency_seconds_bucket{job="tokenmill", instance="good", le="0.75"}'
        values: 0+100x20
      - series: 'vllm:inter_token_latency_seconds_bucket{job="tokenmill", instance="bad", le="+Inf"}'
        values: 0+100x20
      - series: 'vllm:inter_token_latency_seconds_bucket{job="tokenmill", instance="good", le="+Inf"}'
        values: 0+100x20
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="TokenmillDown", instance="bad"}', value: 1 }
          - { labels: '{alertname="TokenmillRejectsRequests", instance="bad"}', value: 1 }
          - { labels: '{alertname="TokenmillBacklog", instance="bad"}', value: 1 }
          - { labels: '{alertname="TokenmillSlowFirstToken", instance="bad"}', value: 1 }
          - { labels: '{alertname="TokenmillSlowTokens", instance="bad"}', value: 1 }
          - { labels: '{alertname="TokenmillKvCacheFull", instance="bad"}', value: 1 }
          - { labels: '{alertname="TokenmillPreempts", instance="bad"}', value: 1 }
      - expr: max_over_time(ALERTS{alertstate="firing", instance="good"}[20m])
        eval_time: 20m
        exp_samples: []
