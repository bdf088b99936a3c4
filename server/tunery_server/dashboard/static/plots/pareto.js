// Two objectives against each other, with the manager's Pareto set marked. A point appears once, at its estimate.

import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { byEstimate, wantsLog } from "../study/dimensions.js";
import { isNoisy, points } from "../study/estimates.js";
import { ranked } from "../study/ranking.js";
import { axis, colour, figure } from "./figure.js";
import { dots, errorBars, hollowEntry, legend, limits, sample } from "./marks.js";
import { noValues, panel } from "./panel.js";

export function pareto(signal, choices, choose) {
  const plot = figure("The trade-off between two objectives", signal);
  const onchange = () => choose(() => (choices.against = against.value));
  const against = h("select", { "aria-label": "Against", hidden: true, onchange });

  async function draw(view) {
    const objectives = view.metrics.filter((metric) => metric.objective).map(byEstimate);
    const y = objectives.find(({ name }) => name === view.metric.name) ?? objectives[0];
    const others = objectives.filter((metric) => metric !== y);
    fill(
      against,
      others.map(({ name }) => h("option", { value: name }, name)),
    );
    against.hidden = others.length < 2;
    const x = others.find(({ name }) => name === choices.against) ?? others[0];
    against.value = x.name;
    const bestFirst = [...view.trials.filter(({ number }) => view.best.has(number)), ...view.trials];
    const placed = points(bestFirst).filter((trial) => Number.isFinite(x.at(trial)) && Number.isFinite(y.at(trial)));
    if (!placed.length) return noValues({ ...view, metric: { name: `${x.name} and ${y.name}` } });
    const { drawn, caption } = sample(placed, view);
    const front = ranked(
      placed.filter((trial) => view.best.has(trial.number)),
      x,
    );
    // With more objectives, the set is no curve in any two of them.
    const line = { shape: "hv", width: objectives.length === 2 ? 1.5 : 0, color: colour("best") };
    const steps = { type: "scatter", mode: "lines", x: front.map(x.at), y: front.map(y.at), line, hoverinfo: "skip" };
    if (front.some(isNoisy)) Object.assign(steps, { error_x: errorBars(front, x), error_y: errorBars(front, y) });
    const [xLog, yLog] = [x, y].map(({ name, at }) =>
      name === view.metric.name ? view.log : wantsLog(placed.map(at)),
    );
    const key = legend({ "on the front": { size: 8, color: colour("best") }, ...hollowEntry(drawn) });
    await plot.draw(view, [{ ...steps, showlegend: false }, ...key, ...dots(drawn, x.at, y.at, view)], {
      showlegend: true,
      xaxis: axis(x.name, { log: xLog }),
      yaxis: axis(y.name, { log: yLog }),
      shapes: [...limits(view.study.spec, x, "x", xLog), ...limits(view.study.spec, y, "y", yLog)],
    });
    return { caption: caption || plural(front.length, "trial") };
  }

  return panel("Pareto front", plot.element, signal, draw, against);
}
