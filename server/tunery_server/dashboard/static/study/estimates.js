// A point's estimate: what to expect of it on a new seed. Every trial of the point carries it.

import { brief, plural } from "../format.js";

const MOST_DECIMALS = 6;

export const estimateOf = ({ estimate }, metric) => (Object.hasOwn(estimate, metric) ? estimate[metric] : undefined);

/** Whether the result is known to differ from seed to seed. */
export const isNoisy = (trial) => Object.values(trial.estimate).some(({ error }) => error > 0);

/** The number of the point's first trial. */
export const pointOf = (trial) => trial.repeat_of ?? trial.number;

/** The first of each point's trials. */
export function points(trials) {
  const seen = new Set();
  return trials.filter((trial) => !seen.has(pointOf(trial)) && seen.add(pointOf(trial)));
}

/** `0.312 ± 0.004`. The error keeps one digit, or two if the first is 1 or 2, and the mean as many places. */
export function withError({ mean, error }, digits) {
  if (!(error > 0 && Number.isFinite(error) && Number.isFinite(mean))) return brief(mean, digits);
  const [mantissa, power] = error.toExponential(6).split("e");
  const decimals = (mantissa < 3) - power;
  if (decimals > MOST_DECIMALS || Math.max(Math.abs(mean), error) >= 1e9) {
    const known = Math.floor(Math.log10(Math.abs(mean))) + decimals + 1;
    return `${brief(mean, Math.min(Math.max(known, 1), 6))} ± ${brief(error, mantissa < 3 ? 2 : 1)}`;
  }
  const rounded = (number) => (Math.round(number * 10 ** decimals) / 10 ** decimals).toFixed(Math.max(decimals, 0));
  return `${rounded(mean)} ± ${rounded(error)}`;
}

/** The estimate, or else the trial's own value. */
export const resultText = (trial, metric, digits) =>
  withError(estimateOf(trial, metric) ?? { mean: trial.metrics[metric] }, digits);

export const basis = ({ count }) => `on a new seed, from ${plural(count, "run")}`;
