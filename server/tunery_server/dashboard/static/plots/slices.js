// The metric against each parameter by itself.

import { h } from "../dom.js";
import { extent } from "../study/dimensions.js";
import { axis, figure, label } from "./figure.js";
import { CHARACTER, shortLabels, widthOf } from "./labels.js";
import { dots, limits, placeable, sample } from "./marks.js";
import { noValues, panel } from "./panel.js";

const MARGIN = { l: 66, r: 18, t: 8, b: 28 };
/** In pixels, of a slanted label along the axis. */
const NARROWEST = 15;
const LONGEST_LABEL = 20;

/** The labels lie flat where they fit, and else slant. */
function categoryAxis(labels, width) {
  const room = (width - MARGIN.l - MARGIN.r) / labels.length;
  const texts = shortLabels(labels, Math.max(Math.floor((room - 6) / CHARACTER), LONGEST_LABEL));
  const tickvals = [...labels.keys()].filter((index) => index % Math.ceil(NARROWEST / room) === 0);
  const ticktext = tickvals.map((index) => label(texts[index], Infinity));
  const scale = { tickvals, ticktext, tickangle: 0, range: [-0.5, labels.length - 0.5] };
  if (widthOf(texts) + 6 <= room) return { scale, margin: MARGIN };
  const angle = room < 30 ? 50 : 25;
  const [across, down] = [Math.cos, Math.sin].map((part) => part((angle * Math.PI) / 180));
  const overhang = Math.max(...texts.map((text, index) => across * widthOf([text]) - (index + 0.5) * room));
  const margin = { ...MARGIN, l: Math.max(MARGIN.l, overhang + 12), b: 22 + down * widthOf(texts) };
  return { scale: { ...scale, tickangle: -angle }, margin };
}

const numberAxis = (log, whole, [low, high]) => ({
  scale: { log, dtick: whole && !log && high - low < 8 ? 1 : undefined },
  margin: MARGIN,
});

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
    const { scale, margin } = labels ? categoryAxis(labels, plot.element.clientWidth) : numberAxis(log, whole, bounds);
    // An unseen line gives every slice its parameter's whole range, and the same scale as the others.
    const y = padded(view.log, extent(placed.map(view.metric.at)));
    const frame = { mode: "lines", x: bounds ? padded(log, bounds) : [0, 0], y, opacity: 0, hoverinfo: "skip" };
    await plot.draw(view, [frame, ...dots(drawn, x, view.metric.at, view)], {
      margin,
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
  const panels = new Map();
  /** An edit of the study may add a parameter. */
  function update(view) {
    for (const { name } of view.parameters) {
      if (!panels.has(name)) element.append(panels.set(name, slice(name, signal)).get(name).element);
      panels.get(name).update(view);
    }
  }
  return { element, update };
}
