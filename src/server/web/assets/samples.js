// The labels reach to the last brace, because a model's name may hold anything.
const SAMPLE_LINE = /^vllm:(\w+)(?:\{.*\})? (\S+)$/gm;

/** Prometheus text as a map from name, without "vllm:", to the sum over its labels. */
export function parseMetrics(text) {
  const totals = new Map();
  for (const [, name, value] of text.matchAll(SAMPLE_LINE)) {
    totals.set(name, (totals.get(name) ?? 0) + Number(value));
  }
  return totals;
}

/**
 * What happened between two scrapes, each a `time` in seconds and its `totals`.
 * A figure is NaN if there is nothing to measure, as across a restart.
 */
export function sampleBetween(before, now) {
  const growth = (name) => {
    const difference = now.totals.get(name) - before?.totals.get(name);
    return difference >= 0 ? difference : Number.NaN;
  };
  const rate = (name) => growth(name) / (now.time - before?.time);
  const mean = (name) => growth(`${name}_sum`) / growth(`${name}_count`);
  return {
    time: now.time,
    outputRate: rate("generation_tokens_total"),
    promptRate: rate("prompt_tokens_total"),
    firstToken: mean("time_to_first_token_seconds"),
    tokenGap: mean("inter_token_latency_seconds"),
    running: now.totals.get("num_requests_running"),
    waiting: now.totals.get("num_requests_waiting"),
    cacheUse: now.totals.get("kv_cache_usage_perc"),
  };
}
