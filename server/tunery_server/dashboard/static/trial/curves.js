// A plot for each of a trial's metrics, with a line for each run, and the best trial's beside them.

import { call } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { plottable, stepName } from "../plots/curves.js";
import { axis, colour, figure } from "../plots/figure.js";
import { panel } from "../plots/panel.js";
import { metricsOf, wantsLog } from "../study/dimensions.js";

const POINTS = 1000;

function metricPlot(metric, signal) {
  const plot = figure(`${metric} by step`, signal);
  const log = h("input", { type: "checkbox", onchange: () => made.update() });
  let chosen = false;
  log.addEventListener("input", () => (chosen = true));
  let loaded = {};

  async function draw(view) {
    const { study, trial } = view;
    if (loaded.view !== view) {
      const trials = [...new Set([trial.number, study.best_trial].filter(Boolean))];
      loaded = {
        view,
        ...(await call("GetCurves", { study: study.name, trials, metric, max_points: POINTS }, signal)),
      };
    }
    const own = loaded.curves.filter((curve) => curve.trial === trial.number);
    const best = loaded.curves.findLast((curve) => curve.trial !== trial.number);
    // One value is no curve, and the list of metrics has it.
    made.element.classList.toggle("single", !own.some((curve) => curve.total > 1));
    if (!own.some((curve) => curve.total > 1)) return {};
    const trace = ({ steps, values }, name, line) => ({
      type: "scatter",
      mode: steps.length > 30 ? "lines" : "lines+markers",
      x: steps,
      y: plottable(values),
      name,
      line,
      marker: { size: 4 },
      hoverinfo: "x+y",
    });
    const ofRun = (curve) => {
      const color = colour(curve === own.at(-1) ? "mark-succeeded" : "mark-stopped");
      return trace(curve, own.length > 1 ? `run ${curve.run}` : "this trial", { color, width: 2 });
    };
    const beside = best
      ? [trace(best, `best: trial ${best.trial}`, { color: colour("best"), width: 1.3, dash: "dot" })]
      : [];
    if (!chosen) log.checked = wantsLog(own.flatMap((curve) => curve.values));
    await plot.draw(view, [...beside, ...own.map(ofRun)], {
      showlegend: beside.length + own.length > 1,
      hovermode: "x",
      xaxis: axis(stepName(study), { showgrid: false, showline: true }),
      yaxis: axis("", { log: log.checked }),
    });
    const { steps, total } = own.at(-1);
    return { caption: total > steps.length && `${count(steps.length)} of ${count(total)} points` };
  }

  const made = panel(metric, plot.element, signal, draw, h("label.inline", log, "Log scale"));
  return made;
}

export function trialCurves(signal) {
  const element = h(".multiples.roomy");
  const [plots, values] = [new Map(), new Map()];
  function update(study, trial) {
    const view = { study, trial };
    for (const { name, raw } of metricsOf(study.spec, [trial])) {
      if (raw(trial) === undefined && !plots.has(name)) continue;
      if (!plots.has(name)) element.append(plots.set(name, metricPlot(name, signal)).get(name).element);
      // A plot that is hidden is never drawn, so it shows again once there may be a second point.
      if (values.get(name) !== raw(trial)) plots.get(name).element.classList.remove("single");
      values.set(name, raw(trial));
      plots.get(name).update(view);
    }
  }
  return { element, update };
}
