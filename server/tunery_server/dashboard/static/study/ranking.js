// Which trials are good. Only the objectives say so: nobody has told us which way another metric should go.

import { byEstimate } from "./dimensions.js";

/** A trial that has failed may have reported a value on its way, but that is no result. */
export const hasFailed = ({ state, abandoned }) => state === "failed" || state === "infeasible" || abandoned;

export const mayWin = (trial) => !hasFailed(trial) && !trial.violation;

/** Whether a stopped trial's value is a result. */
export const countsStopped = ({ objectives }) => objectives.every(({ use }) => use === "best");

/** Best first. Trials without the objective are left out. */
export function ranked(trials, objective) {
  const losses = new Map(trials.map((trial) => [trial, objective.sign * objective.at(trial)]));
  return trials.filter((trial) => Number.isFinite(losses.get(trial))).sort((a, b) => losses.get(a) - losses.get(b));
}

/** Those that may win, best first, by the estimate of the view's objective. */
export const byMerit = (trials, { objective }) => ranked(trials.filter(mayWin), byEstimate(objective));

/** Tukey's fences. */
function fences(numbers) {
  const ordered = Float64Array.from(numbers).sort();
  const [lower, upper] = [0.25, 0.75].map((share) => ordered[Math.floor(share * (ordered.length - 1))]);
  return [lower - 1.5 * (upper - lower), upper + 1.5 * (upper - lower)];
}

/** An objective's outliers lie on its bad side. Another metric's lie on either, but are not of the better half. */
export function withoutOutliers(trials, view) {
  const { metric, log, best } = view;
  const place = (trial) => (log ? Math.log(metric.at(trial)) : metric.at(trial));
  const [low, high] = fences(trials.map(place));
  if (metric.objective) return trials.filter((trial) => (metric.sign > 0 ? place(trial) <= high : place(trial) >= low));
  const order = byMerit(trials, view);
  const good = new Set(order.slice(0, Math.ceil(order.length / 2)));
  return trials.filter(
    (trial) => good.has(trial) || best.has(trial.number) || (place(trial) >= low && place(trial) <= high),
  );
}
