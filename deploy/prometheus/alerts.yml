# The latency thresholds suit chat with a model of a few billion parameters. Adjust them to yours.
groups:
  - name: tokenmill
    rules:
      - alert: TokenmillDown
        expr: up{job="tokenmill"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: It has stopped, cannot be reached, or is still loading its model.

      - alert: TokenmillRejectsRequests
        expr: increase(vllm:admission_rejections_total{job="tokenmill"}[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} turns requests away"
          description: Its queue is full. Add a replica.

      - alert: TokenmillBacklog
        expr: vllm:num_requests_waiting{job="tokenmill"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The queue of {{ $labels.instance }} does not empty"
          description: Add a replica, or raise --max-num-seqs if the KV cache has room.

      - alert: TokenmillSlowFirstToken
        expr: histogram_quantile(0.95, rate(vllm:time_to_first_token_seconds_bucket{job="tokenmill"}[5m])) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "First tokens on {{ $labels.instance }} are slow"
          description: One request in twenty waits over 10 s. Look at the queue and the prompts' lengths.

      - alert: TokenmillSlowTokens
        expr: histogram_quantile(0.95, rate(vllm:inter_token_latency_seconds_bucket{job="tokenmill"}[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Streams on {{ $labels.instance }} are slow"
          description: One token in twenty takes over 0.5 s. Lower --max-num-seqs, quantize, or add cores.

      - alert: TokenmillKvCacheFull
        expr: avg_over_time(vllm:kv_cache_usage_perc{job="tokenmill"}[5m]) > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The KV cache of {{ $labels.instance }} is nearly full"
          description: Add memory, or use --kv-cache-dtype mxint8.

      - alert: TokenmillPreempts
        expr: increase(vllm:num_preemptions_total{job="tokenmill"}[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps recomputing requests"
          description: Its KV cache runs out. Add memory, or lower --max-num-seqs.
