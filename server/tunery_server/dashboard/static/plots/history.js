// Each trial's value by its number, and the best so far.

import { byEstimate } from "../study/dimensions.js";
import { estimateOf, isNoisy, points } from "../study/estimates.js";
import { countsStopped } from "../study/ranking.js";
import { axis, colour, figure } from "./figure.js";
import { dots, errorBars, hollowEntry, legend, limits, placeable, sample } from "./marks.js";
import { noValues, panel } from "./panel.js";

/**
 * The metric of the trial that leads by the objective. A stopped trial's value is no result unless `use: best`, or
 * unless nothing has succeeded.
 */
function bestSoFar(trials, metric, objective, study) {
  const loss = (trial) => objective.sign * objective.at(trial);
  const valid = trials.filter((trial) => !trial.violation && Number.isFinite(loss(trial)));
  const stoppedCount = countsStopped(study.spec) || !valid.some(({ state }) => state === "succeeded");
  const [x, y] = [[], []];
  let lowest = Infinity;
  for (const trial of valid) {
    const counts = trial.state === "succeeded" || (stoppedCount && trial.state === "stopped");
    if (counts && loss(trial) < lowest) {
      lowest = loss(trial);
      x.push(trial.number);
      y.push(metric.at(trial));
    }
  }
  const line = { shape: "hv", width: 2, color: colour("best") };
  return {
    type: "scatter",
    mode: "lines",
    x: [...x, trials.at(-1).number],
    y: [...y, y.at(-1)],
    line,
    hoverinfo: "skip",
    showlegend: false,
  };
}

/** Those of the points that were repeated, each at its first trial. */
function estimates(trials, metric) {
  const repeated = points(trials).filter((trial) => isNoisy(trial) && estimateOf(trial, metric.name)?.count > 1);
  const numbers = repeated.map((trial) => trial.number);
  return {
    type: "scatter",
    mode: "markers",
    x: numbers,
    y: repeated.map(metric.at),
    customdata: numbers,
    error_y: errorBars(repeated, metric),
    name: "estimate",
    marker: { symbol: "diamond", size: 7, color: colour("best") },
  };
}

export function history(signal) {
  const plot = figure("Each trial's value, and the best so far", signal);
  return panel("Best so far", plot.element, signal, async (view) => {
    const { metric, log, study } = view;
    const { placed, hidden } = placeable(view);
    if (!placed.length) return noValues(view);
    const { drawn, caption } = sample(placed, view);
    const expected = byEstimate(metric);
    const [line, pooled] = [bestSoFar(placed, expected, byEstimate(view.objective), study), estimates(drawn, expected)];
    const key = legend(hollowEntry(drawn));
    // Under noise a best trial's own run is one dot among the others, and its mark goes to the estimate.
    const marked = drawn.filter((trial) => view.best.has(trial.number) && isNoisy(trial));
    const byNumber = (trial) => trial.number;
    const traces = [
      ...[line, pooled].filter(({ x }) => x.length),
      ...dots(drawn, byNumber, metric.at, marked.length ? { best: new Set() } : view),
      ...dots(marked, byNumber, expected.at, view),
      ...key,
    ];
    await plot.draw(view, traces, {
      showlegend: key.length + pooled.x.length > 0,
      xaxis: axis("trial", {
        showgrid: false,
        showline: true,
        tickformat: ",d",
        dtick: view.all.length < 8 ? 1 : undefined,
      }),
      yaxis: axis(metric.name, { log }),
      shapes: limits(study.spec, metric, "y", log),
    });
    const whose = !metric.objective && `the line follows the best ${view.objective.name}`;
    return { caption: [hidden, caption, whose].filter(Boolean).join("; ") };
  });
}
