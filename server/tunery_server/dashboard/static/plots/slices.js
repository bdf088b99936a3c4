// The metric against each parameter by itself.

import { h } from "../dom.js";
import { extent } from "../study/dimensions.js";
import { axis, figure, label } from "./figure.js";
import { dots, limits, placeable, sample } from "./marks.js";
import { noValues, panel } from "./panel.js";

const MOST_LABELS = 12;

function tickStep(log, whole, [low, high]) {
  if (log && high / low >= 10 && high / low < 1e7) return high / low < 300 ? "D2" : 1;
  return whole && !log && high - low < 8 ? 1 : undefined;
}

/** With room for the dots at its ends. */
function padded(log, [low, high]) {
  const margin = log ? (high / low) ** 0.03 : (high - low) * 0.03;
  return log ? [low / margin, high * margin] : [low - margin, high + margin];
}

function slice(name, signal) {
  const plot = figure(`The metric against ${name}`, signal);
  return panel(name, plot.element, signal, async (view) => {
    const { at, labels, log, whole, bounds } = view.parameters.find((parameter) => parameter.name === name);
    const { placed, hidden } = placeable(view);
    if (!placed.length) return noValues(view);
    const active = placed.filter((trial) => Number.isFinite(at(trial)));
    if (!active.length) return { nothing: ["Not active", "None of these trials has this parameter."] };
    const { drawn, caption } = sample(active, view, 800);
    // Dots of one category are spread sideways, each always by the same amount.
    const x = labels ? (trial) => at(trial) + (((trial.number * 0.7548776662) % 1) - 0.5) * 0.36 : at;
    const ticks = labels
      ?.map((_, index) => index)
      .filter((index) => index % Math.ceil(labels.length / MOST_LABELS) === 0);
    const scale = labels
      ? {
          tickvals: ticks,
          ticktext: ticks.map((index) => label(labels[index], 16)),
          range: [-0.5, labels.length - 0.5],
        }
      : { log, dtick: tickStep(log, whole, bounds) };
    // An unseen line gives every slice its parameter's whole range, and the same scale as the others.
    const y = padded(view.log, extent(placed.map(view.metric.at)));
    const frame = { mode: "lines", x: bounds ? padded(log, bounds) : [0, 0], y, opacity: 0, hoverinfo: "skip" };
    await plot.draw(view, [frame, ...dots(drawn, x, view.metric.at, view)], {
      margin: { l: 60, r: 18, t: 8, b: 28 },
      xaxis: axis("", { showgrid: false, showline: true, nticks: 5, ...scale }),
      yaxis: axis(view.metric.name, { log: view.log }),
      shapes: limits(view.study.spec, view.metric, "y", view.log),
    });
    return {
      caption: hidden || caption || (active.length < placed.length && `active in ${active.length} of ${placed.length}`),
    };
  });
}

export function slices(signal) {
  const element = h(".multiples");
  let panels;
  function update(view) {
    if (!panels) {
      panels = view.parameters.map(({ name }) => slice(name, signal));
      element.append(...panels.map((each) => each.element));
    }
    for (const each of panels) each.update(view);
  }
  return { element, update };
}
