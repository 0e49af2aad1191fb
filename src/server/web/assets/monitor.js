import { Chart, WINDOW_SECONDS } from "./chart.js";
import { count, duration, percentage, tokenRate } from "./format.js";
import { parseMetrics, sampleBetween } from "./samples.js";

const INTERVAL_MS = 1000;

const CHARTS = [
  {
    title: "Throughput",
    series: { outputRate: "Output", promptRate: "Prompt" },
    format: tokenRate,
    leastCeiling: 10,
  },
  {
    title: "Latency",
    series: { tokenGap: "Between tokens", firstToken: "First token" },
    format: duration,
    leastCeiling: 0.01,
  },
  {
    title: "Queue",
    series: { running: "Running", waiting: "Waiting" },
    format: count,
    leastCeiling: 2,
  },
  { title: "KV cache", series: { cacheUse: "In use" }, format: percentage, leastCeiling: 0.01 },
];

const seconds = () => performance.now() / 1000;

/** Draws /metrics in `container` while the page is in view, and says whether each scrape worked. */
export async function monitor(api, container, onScrape) {
  const charts = CHARTS.map((chart) => new Chart(chart));
  container.append(...charts.map((chart) => chart.element));
  let samples = [];
  let previous = null;
  for (;;) {
    const current = document.hidden ? null : await scrape(api);
    if (!document.hidden) onScrape(current !== null);
    const now = seconds();
    // A sample with only a time breaks the lines.
    samples.push(current ? sampleBetween(previous, current) : { time: now });
    samples = samples.filter((sample) => now - sample.time <= WINDOW_SECONDS);
    previous = current;
    for (const chart of charts) chart.draw(samples, now);
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  }
}

async function scrape(api) {
  const text = await api.metrics().catch(() => null);
  return text === null ? null : { time: seconds(), totals: parseMetrics(text) };
}
