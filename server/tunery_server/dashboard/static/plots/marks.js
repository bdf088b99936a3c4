// Trials as the dots of a scatter plot.

import { count, plural } from "../format.js";
import { estimateOf } from "../study/estimates.js";
import { byMerit, ranked, withoutOutliers } from "../study/ranking.js";
import { TRIAL_STATES } from "../widgets.js";
import { colour } from "./figure.js";

/**
 * About `most` of the trials: the best, the metric's extremes, the latest, and an even share of the rest, chosen by
 * number so that the dots stay put as the study grows. Each dot is an SVG element, and tens of thousands would stall
 * the page.
 */
export function sample(trials, view, most = 1500) {
  if (trials.length <= most) return { drawn: trials, caption: "" };
  const rising = ranked(trials, { ...view.metric, sign: 1 });
  const extremes = [...rising.slice(0, 5), ...rising.slice(-5)];
  const kept = new Set([...byMerit(trials, view).slice(0, 30), ...extremes, ...trials.slice(-5)]);
  const share = (0.97 * most) / trials.length;
  // Multiples of the golden ratio spread evenly, and fall in step with no grid.
  const drawn = trials.filter(
    (trial) => kept.has(trial) || view.best.has(trial.number) || (trial.number * 0.6180339887) % 1 < share,
  );
  return { drawn, caption: `${count(drawn.length)} of ${count(trials.length)} drawn; filter to see others` };
}

/** A trace for each state, hollow where a constraint is broken, and one for the best. */
export function dots(trials, x, y, { best }) {
  const size = trials.length > 500 ? 4 : trials.length > 100 ? 5.5 : 7;
  const trace = (some, marker) => ({
    type: "scatter",
    mode: "markers",
    x: some.map(x),
    y: some.map(y),
    customdata: some.map((trial) => trial.number),
    marker,
    showlegend: false,
  });
  const plain = trials.filter((trial) => !best.has(trial.number));
  const ofState = (state, broken) => {
    const some = plain.filter((trial) => trial.state === state && Boolean(trial.violation) === broken);
    return trace(some, {
      size,
      color: colour(`mark-${state}`),
      opacity: 0.75,
      symbol: broken ? "circle-open" : "circle",
    });
  };
  const star = {
    size: best.size > 1 ? size + 2 : 11,
    color: colour("best"),
    line: { width: 1, color: colour("card") },
  };
  return [
    ...TRIAL_STATES.flatMap((state) => [ofState(state, true), ofState(state, false)]),
    trace(
      trials.filter((trial) => best.has(trial.number)),
      star,
    ),
  ].filter((each) => each.x.length);
}

/** Traces that are only in the legend. `entries` has a marker for each name, or nothing to leave it out. */
export const legend = (entries) =>
  Object.entries(entries)
    .filter(([, marker]) => marker)
    .map(([name, marker]) => ({
      type: "scatter",
      mode: "markers",
      x: [null],
      y: [null],
      name,
      marker,
      showlegend: true,
    }));

/** The legend's entry for hollow dots, if these trials have any. */
export const hollowEntry = (trials) => ({
  "outside the constraints": trials.some((trial) => trial.violation) && {
    symbol: "circle-open",
    size: 7,
    color: colour("mark-succeeded"),
  },
});

/** For Plotly's `error_x` or `error_y`. */
export const errorBars = (trials, { name }) => ({
  array: trials.map((trial) => estimateOf(trial, name)?.error ?? 0),
  color: colour("best"),
  thickness: 1,
  width: 3,
});

/** Dashed lines at a metric's target and constraints, across the axis `x` or `y`. */
export function limits(spec, metric, along, log) {
  const constraints = (spec.constraints ?? []).filter((each) => each.metric === metric.name);
  const values = [metric.objective?.target, ...constraints.flatMap(({ min, max }) => [min, max])];
  const across = along === "y" ? "x" : "y";
  return values
    .filter((value) => value != null && (!log || value > 0))
    .map((value) => ({
      type: "line",
      [`${across}ref`]: "paper",
      [`${across}0`]: 0,
      [`${across}1`]: 1,
      [`${along}0`]: value,
      [`${along}1`]: value,
      line: { width: 1, dash: "dash", color: colour("muted") },
    }));
}

/** Those that have a place on the metric's axis, and a word on the rest. */
export function placeable(view) {
  const { trials, metric, log, trim } = view;
  const finite = trials.filter((trial) => Number.isFinite(metric.at(trial)));
  const onScale = log ? finite.filter((trial) => metric.at(trial) > 0) : finite;
  const placed = trim ? withoutOutliers(onScale, view) : onScale;
  const hidden = [
    onScale.length < finite.length && `${count(finite.length - onScale.length)} at or below 0`,
    placed.length < onScale.length && plural(onScale.length - placed.length, "outlier"),
  ].filter(Boolean);
  return { placed, hidden: hidden.length > 0 && `${hidden.join(" and ")} left out` };
}
