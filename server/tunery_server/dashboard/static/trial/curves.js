// A plot for each of a trial's metrics, with a line for each run, and the best trial's beside them.

import { call } from "../api.js";
import { h } from "../dom.js";
import { count, stepName } from "../format.js";
import { plottable } from "../plots/curves.js";
import { axis, colour, figure } from "../plots/figure.js";
import { lazily, panel } from "../plots/panel.js";
import { curveCheck } from "../study/curve-check.js";
import { metricsOf, wantsLog } from "../study/dimensions.js";
import { readQuery, updateQuery } from "../url-state.js";

const POINTS = 1000;

function metricPlot(metric, signal) {
  const plot = figure(`${metric} by step`, signal);
  // The address lists the metrics whose scale the user has chosen, under `log_axis` or `linear_axis`.
  const isListed = (scale) => readQuery().getAll(scale).includes(metric);
  function chooseScale() {
    const list = (scale, isChosen) => [
      ...readQuery()
        .getAll(scale)
        .filter((name) => name !== metric),
      isChosen && metric,
    ];
    updateQuery({ log_axis: list("log_axis", log.checked), linear_axis: list("linear_axis", !log.checked) });
    made.update();
  }
  const log = h("input", { type: "checkbox", onchange: chooseScale });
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
    const best = loaded.curves.findLast((curve) => curve.trial !== trial.number && curve.total > 1);
    if (!own.length) return { nothing: ["No values yet"] };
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
    log.checked = isListed("log_axis") || (!isListed("linear_axis") && wantsLog(own.flatMap(({ values }) => values)));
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

/** One value is no curve, and the list of metrics has it. */
export function trialCurves(signal) {
  const element = h(".multiples.roomy", { hidden: true });
  const [plots, hasCurve] = [new Map(), curveCheck(signal)];
  // The element is hidden until it has a plot, so this looks for curves while any of the page shows.
  const update = lazily(document.body, signal, async (view) => {
    const { study, trial } = view;
    for (const plot of plots.values()) plot.update(view);
    const others = metricsOf(study.spec, [trial]).filter(
      ({ name, raw }) => !plots.has(name) && raw(trial) !== undefined,
    );
    // Where the check fails, the plot's own call says why.
    const checks = others.map(({ name }) => hasCurve(study, [trial], name).catch(() => true));
    for (const [index, { name }] of others.entries()) {
      if (!(await checks[index]) || signal.aborted) continue;
      const plot = metricPlot(name, signal);
      plots.set(name, plot);
      element.append(plot.element);
      element.hidden = false;
      plot.update(view);
    }
  });
  return { element, update: (study, trial) => update({ study, trial }) };
}
