// Parameters and metrics as things to tabulate and plot.
//
// A dimension has a `key`, a `name`, `raw(trial)`, which is undefined where the trial has no value, and `at(trial)`,
// which is its place on an axis, or NaN. One with `labels` has its values at 0, 1, 2 and so on. Only an objective has a
// `sign`, which makes a loss of it.

import { brief, numberIn } from "../format.js";
import { estimateOf } from "./estimates.js";

const own = (map, name) => (Object.hasOwn(map, name) ? map[name] : undefined);

function metricOf(name, spec) {
  const objective = spec.objectives.find((each) => each.metric === name);
  const raw = (trial) => own(trial.metrics, name);
  const at = (trial) => (typeof raw(trial) === "number" ? raw(trial) : NaN);
  const sign = objective && (objective.goal === "maximize" ? -1 : 1);
  return { key: `metrics.${name}`, name, objective, sign, raw, at };
}

/** The metric with each trial at its point's estimate, where it has one. */
export const byEstimate = (metric) => ({
  ...metric,
  at: (trial) => estimateOf(trial, metric.name)?.mean ?? metric.at(trial),
});

/** One for each objective. Their names are those of `tunery trials`. */
export function estimatesOf({ objectives }) {
  return objectives.map(({ metric, goal }) => {
    const [key, raw] = [`estimate.${metric}`, (trial) => estimateOf(trial, metric)?.mean];
    const name = objectives.length > 1 ? key : "estimate";
    return { key, name, metric, sign: goal === "maximize" ? -1 : 1, raw, at: (trial) => raw(trial) ?? NaN };
  });
}

/** The objectives, then what is constrained, then the rest. */
export function metricsOf(spec, trials) {
  const seen = new Set();
  for (const trial of trials) for (const name in trial.metrics) seen.add(name);
  const wanted = [...spec.objectives, ...(spec.constraints ?? [])].map((each) => each.metric);
  return [...new Set([...wanted, ...[...seen].sort()])].map((name) => metricOf(name, spec));
}

/** Numbers come first and rise. The other values keep their order. */
function byNumber(a, b) {
  const [first, second] = [numberIn(a), numberIn(b)];
  return Number.isNaN(first) - Number.isNaN(second) || first - second || 0;
}

/** Where 1 and "1" are both there, the string has quotes. */
function labelsOf(values) {
  const plain = values.map((value) => brief(value, 15));
  const alike = Map.groupBy(plain, (text) => text);
  return plain.map((text, index) => (!text || alike.get(text).length > 1 ? JSON.stringify(values[index]) : text));
}

export function parametersOf(spec, trials) {
  return Object.entries(spec.parameters).map(([name, { type, values, scale, min, max, mean, std }]) => {
    const raw = (trial) => own(trial.parameters, name);
    const numeric = type !== "categorical" || values.every((value) => typeof value === "number");
    const base = { key: `parameters.${name}`, name, raw, numeric };
    if (!values) {
      const usual = (side) => (scale === "log" ? Math.exp : Number)(mean + side * 3 * std);
      const bounds = [Number(min ?? usual(-1)), Number(max ?? usual(1))];
      return { ...base, bounds, log: scale === "log", whole: type === "int", at: (trial) => Number(raw(trial)) };
    }
    // An earlier revision of the study may have had other values.
    const all = new Map([...values, ...trials.map(raw)].map((value) => [JSON.stringify(value), value]));
    all.delete(undefined);
    const ordered = [...all].sort(([, a], [, b]) => byNumber(a, b));
    const places = new Map(ordered.map(([text], index) => [text, index]));
    const labels = labelsOf(ordered.map(([, value]) => value));
    return { ...base, labels, at: (trial) => places.get(JSON.stringify(raw(trial))) ?? NaN };
  });
}

/** The lowest and the highest of the finite numbers. */
export function extent(numbers) {
  let [low, high] = [Infinity, -Infinity];
  for (const number of numbers)
    if (Number.isFinite(number)) [low, high] = [Math.min(low, number), Math.max(high, number)];
  return [low, high];
}

/** Whether a few huge values would flatten the rest on a linear axis. */
export function wantsLog(numbers) {
  const [low, high] = extent(numbers);
  return low > 0 && high / low > 300;
}
