// When each trial's latest run ran, by worker.

import { h } from "../dom.js";
import { count } from "../format.js";
import { TRIAL_STATES } from "../widgets.js";
import { axis, colour, figure, label } from "./figure.js";
import { shortLabels, widthOf } from "./labels.js";
import { panel } from "./panel.js";

const MOST_BARS = 1000;
/** In pixels. A bar that is shorter also gets a tick, which keeps its width at any zoom. */
const SHORTEST = 5;

/** The time on the user's clock, as text with no zone. Plotly shows that as it is, whereas it converts a number. */
const local = (time) => new Date(time - new Date(time).getTimezoneOffset() * 60000).toISOString().slice(0, -1);

/** Gives each bar a row: a worker gets as many as it had trials at once. */
function pack(bars) {
  const workers = [];
  let first = 0;
  for (const [name, own] of [...Map.groupBy(bars, ({ trial }) => trial.worker || "clients")].sort()) {
    const ends = [];
    for (const bar of own) {
      const free = ends.findIndex((end) => end <= bar.start);
      const lane = free < 0 ? ends.length : free;
      ends[lane] = bar.end;
      bar.row = first + lane;
    }
    workers.push({ name, first, last: first + ends.length - 1 });
    first += ends.length + 0.5;
  }
  return workers;
}

export function timeline(signal) {
  const plot = figure("When each trial ran, by worker", signal);
  const made = panel("Timeline", h(".timeline", plot.element), signal, async (view) => {
    const started = view.trials
      .filter((trial) => trial.start_time && trial.state !== "pending")
      .map((trial) => ({
        trial,
        start: Date.parse(trial.start_time),
        end: trial.end_time ? Date.parse(trial.end_time) : Date.now(),
      }))
      .sort((a, b) => a.start - b.start);
    if (!started.length) return { nothing: ["Nothing has run", "None of these trials has started."] };
    const bars = started.slice(-MOST_BARS);
    const workers = pack(bars);
    const rows = workers.at(-1).last + 1;
    const height = Math.min(Math.max(34 * rows + 50, 150), 560);
    const names = shortLabels(
      workers.map(({ name }) => name),
      plot.element.clientWidth < 600 ? 12 : 40,
    );
    const margin = { l: 24 + widthOf(names), r: 18, t: 8, b: 42 };
    const width = plot.element.clientWidth - margin.l - margin.r;
    const pixel = (Math.max(...bars.map((bar) => bar.end)) - bars[0].start) / width;
    const rowHeight = (height - margin.t - margin.b) / (rows + 0.2);
    const outline = bars.length <= 200 && rowHeight > 6 ? 1 : 0;
    const ticks = (some, color) => ({
      type: "scatter",
      mode: "markers",
      x: some.map((bar) => local((bar.start + bar.end) / 2)),
      y: some.map((bar) => bar.row),
      customdata: some.map((bar) => bar.trial.number),
      marker: {
        symbol: "line-ns-open",
        // Plotly draws this symbol 1.4 times as tall as its size.
        size: (0.8 * rowHeight) / 1.4,
        color: colour(color),
        line: { width: 3 },
      },
    });
    const trace = (some, color) => ({
      type: "bar",
      orientation: "h",
      base: some.map((bar) => local(bar.start)),
      x: some.map((bar) => Math.max(bar.end - bar.start, 1)),
      y: some.map((bar) => bar.row),
      customdata: some.map((bar) => bar.trial.number),
      text: bars.length <= 200 ? some.map((bar) => String(bar.trial.number)) : undefined,
      textposition: "inside",
      insidetextanchor: "middle",
      textangle: 0,
      width: 0.8,
      marker: { color: colour(color), line: { width: outline, color: colour("card") } },
    });
    const colourOf = ({ trial }) => (view.best.has(trial.number) ? "best" : `mark-${trial.state}`);
    const colours = [...TRIAL_STATES.map((state) => `mark-${state}`), "best"];
    const band = {
      type: "rect",
      layer: "below",
      xref: "paper",
      x0: 0,
      x1: 1,
      line: { width: 0 },
      fillcolor: colour("page"),
    };
    const short = bars.filter((bar) => bar.end - bar.start < SHORTEST * pixel);
    const byColour = (some, traceOf) =>
      colours
        .map((color) => [some.filter((bar) => colourOf(bar) === color), color])
        .filter(([own]) => own.length)
        .map((group) => traceOf(...group));
    plot.element.style.height = `${height}px`;
    await plot.draw(view, [...byColour(bars, trace), ...byColour(short, ticks)], {
      margin,
      barmode: "overlay",
      uniformtext: { mode: "hide", minsize: 10 },
      xaxis: axis("", { type: "date", nticks: Math.min(Math.floor(width / 80), 10), tickangle: 0, showline: false }),
      yaxis: axis("", {
        tickvals: workers.map(({ first, last }) => (first + last) / 2),
        ticktext: names.map((name) => `${label(name, Infinity)}  `),
        range: [rows - 0.4, -0.6],
        showgrid: false,
        showline: false,
        fixedrange: true,
      }),
      shapes: workers.map(({ first, last }) => ({ ...band, y0: first - 0.5, y1: last + 0.5 })),
    });
    return {
      caption:
        started.length > bars.length &&
        `the latest ${count(bars.length)} of ${count(started.length)}; filter to see others`,
    };
  });
  made.element.classList.add("full-width");
  return made;
}
