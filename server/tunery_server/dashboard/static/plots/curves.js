// The learning curves of the running, the best and the latest trials.

import { call } from "../api.js";
import { count, stepName } from "../format.js";
import { curveCheck } from "../study/curve-check.js";
import { byMerit } from "../study/ranking.js";
import { axis, colour, figure } from "./figure.js";
import { placeable } from "./marks.js";
import { lazily, noValues, panel } from "./panel.js";

const MOST_CURVES = 50;
const POINTS = 200;
/** How many metrics, and how many trials of each, are looked at for a curve. */
const [MOST_CANDIDATES, MOST_CHECKED] = [12, 5];

/** NaN and the infinities come as strings, and leave a gap. */
export const plottable = (values) => values.map((value) => (typeof value === "number" ? value : null));

function chosen(view) {
  const { trials, metric, best, trim } = view;
  const reporting = trim ? placeable(view).placed : trials.filter((trial) => metric.raw(trial) !== undefined);
  const running = reporting.filter((trial) => trial.state === "running").slice(0, MOST_CURVES / 2);
  const front = reporting.filter((trial) => best.has(trial.number)).slice(0, 10);
  const wanted = [
    ...front,
    ...running,
    ...byMerit(reporting, view).slice(0, 15),
    ...reporting.slice(-MOST_CURVES).reverse(),
  ];
  return { shown: [...new Set(wanted)].slice(0, MOST_CURVES), total: reporting.length };
}

/** The picked metric, then its kin, as `loss` is to `eval_loss`, then the other losses, and then the rest. */
function candidates({ metric, metrics }) {
  const lastWord = ({ name }) =>
    name
      .toLowerCase()
      .split(/[_/. -]/)
      .at(-1);
  const distance = (each) =>
    each === metric ? 0 : lastWord(each) === lastWord(metric) ? 1 : /loss/i.test(each.name) ? 2 : 3;
  return metrics.toSorted((a, b) => distance(a) - distance(b)).slice(0, MOST_CANDIDATES);
}

/** The first candidate with a curve, going by the trials that got furthest. */
async function metricWithCurves(view, hasCurve) {
  const furthest = view.all.filter((trial) => trial.step != null).sort((a, b) => b.step - a.step);
  for (const metric of candidates(view)) {
    const trials = furthest.filter((trial) => metric.raw(trial) !== undefined).slice(0, MOST_CHECKED);
    if (await hasCurve(view.study, trials, metric.name)) return metric;
  }
}

export function curves(signal) {
  const plot = figure("The trials' learning curves", signal);
  let cache = new Map();

  /** Fetches only the curves of trials that have changed. The feed makes a new object for each change. */
  async function load(shown, { study, metric }) {
    const stale = shown.filter((trial) => cache.get(trial)?.metric !== metric.name);
    if (stale.length) {
      const request = {
        study: study.name,
        trials: stale.map(({ number }) => number),
        metric: metric.name,
        max_points: POINTS,
      };
      const reply = await call("GetCurves", request, signal);
      const latestRun = (trial) => reply.curves.findLast((curve) => curve.trial === trial.number);
      for (const trial of stale) cache.set(trial, { metric: metric.name, curve: latestRun(trial) });
    }
    cache = new Map(shown.map((trial) => [trial, cache.get(trial)]));
  }

  const made = panel("Learning curves", plot.element, signal, async (view) => {
    const { shown, total } = chosen(view);
    if (!shown.length) return noValues(view);
    await load(shown, view);
    if (!shown.some((trial) => cache.get(trial).curve?.total > 1)) {
      return { nothing: ["No curves", `A trial gets one by reporting ${view.metric.name} at several steps.`] };
    }
    const weight = (trial) => (view.best.has(trial.number) ? 2 : trial.state === "running" ? 1 : 0);
    const trace = (trial) => {
      const { steps, values } = cache.get(trial).curve;
      const color = colour(weight(trial) === 2 ? "best" : `mark-${trial.state}`);
      const line = { color, width: [1.2, 1.8, view.best.size > 1 ? 1.4 : 2.4][weight(trial)] };
      const mode = steps.length > 1 ? "lines" : "markers";
      return {
        type: "scatter",
        mode,
        x: steps,
        y: plottable(values),
        meta: trial.number,
        line,
        opacity: weight(trial) ? 1 : 0.5,
      };
    };
    const traces = shown
      .filter((trial) => cache.get(trial).curve)
      .sort((a, b) => weight(a) - weight(b))
      .map(trace);
    await plot.draw(view, traces, {
      xaxis: axis(stepName(view.study), { showgrid: false, showline: true }),
      yaxis: axis(view.metric.name, { log: view.log }),
    });
    const instead = view.picked !== view.metric && `${view.metric.name}, as ${view.picked.name} has none`;
    const part = total > shown.length && `${shown.length} of ${count(total)}`;
    return { caption: [instead, part].filter(Boolean).join("; ") };
  });

  // Trials that give only a result leave the room to the other plots. A hidden panel draws nothing, so this looks
  // for curves while any of the page shows.
  const hasCurve = curveCheck(signal);
  const look = lazily(document.body, signal, async (view) => {
    // The panel's own call then says what is wrong.
    const metric = await metricWithCurves(view, hasCurve).catch(() => view.metric);
    made.element.hidden = !metric;
    if (metric) made.update({ ...view, metric, picked: view.metric });
  });

  let isFirst = true;
  function update(view) {
    // A guess, so that the other plots seldom have to move.
    if (isFirst) made.element.hidden = !view.all.some((trial) => trial.step > 1);
    isFirst = false;
    look(view);
  }
  return { element: made.element, update };
}
