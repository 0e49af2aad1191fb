import { fromTemplate } from "./dom.js";

export const WINDOW_SECONDS = 60;

/** A card with a line and a reading for each of `series`, which maps a sample's key to a label. */
export class Chart {
  element = fromTemplate("chart-template");
  #format;
  #leastCeiling;
  #series;

  constructor({ title, series, format, leastCeiling }) {
    this.#format = format;
    this.#leastCeiling = leastCeiling;
    this.element.querySelector("figcaption").textContent = title;
    this.#series = Object.entries(series).map((entry, index) => this.#addSeries(...entry, index));
  }

  draw(samples, now) {
    const values = this.#series.flatMap(({ key }) => samples.map((sample) => sample[key]));
    const ceiling = roundUp(Math.max(this.#leastCeiling, ...values.filter(Number.isFinite)));
    this.element.querySelector(".ceiling").textContent = this.#format(ceiling);
    for (const { key, reading, area, line, dots } of this.#series) {
      const runs = unbrokenRuns(
        samples.map((sample) => ({
          x: 100 * (1 - (now - sample.time) / WINDOW_SECONDS),
          y: 100 * (1 - sample[key] / ceiling),
        })),
      );
      area.setAttribute("d", runs.map(areaPath).join(""));
      line.setAttribute("d", runs.map(linePath).join(""));
      dots.setAttribute("d", runs.map(dotPath).join(""));
      const latest = samples.findLast((sample) => Number.isFinite(sample[key]));
      reading.textContent = latest ? this.#format(latest[key]) : "–";
    }
  }

  #addSeries(key, label, index) {
    const entry = fromTemplate("legend-template");
    entry.dataset.series = index;
    entry.querySelector("dt").textContent = label;
    this.element.querySelector(".legend").append(entry);

    const svg = this.element.querySelector("svg");
    const [area, line, dots] = ["area", "line", "dots"].map((kind) => {
      const path = document.createElementNS(svg.namespaceURI, "path");
      path.classList.add(kind);
      path.dataset.series = index;
      return path;
    });
    svg.prepend(area, line, dots);
    return { key, reading: entry.querySelector("dd"), area, line, dots };
  }
}

/** To the next of 1, 2, 5, 10, 20 and so on. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value);
}

function unbrokenRuns(points) {
  const runs = [[]];
  for (const point of points) {
    if (Number.isFinite(point.y)) runs.at(-1).push(point);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}

const linePath = (run) => `M${run.map(({ x, y }) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L")}`;
const areaPath = (run) => `${linePath(run)}V100H${run[0].x.toFixed(2)}Z`;
const dotPath = (run) => (run.length === 1 ? `${linePath(run)}h0` : "");
