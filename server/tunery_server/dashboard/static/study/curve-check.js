// Whether trials have a curve of a metric. A trial does not say so itself: Hugging Face's `Trainer` has a whole curve
// of `loss` by step 1, and one value of `eval_loss` there.

import { call } from "../api.js";

/** Gives `hasCurve(study, trials, metric)`, which asks the manager again only where these trials have gone on. */
export function curveCheck(signal) {
  const answers = new Map();
  return async (study, trials, metric) => {
    if (answers.get(metric)?.isCurve) return true;
    const basis = trials.map(({ number, run, state, step }) => [number, run, state, step]).join(";");
    if (!trials.length || answers.get(metric)?.basis === basis) return false;
    const request = { study: study.name, trials: trials.map(({ number }) => number), metric, max_points: 2 };
    const { curves } = await call("GetCurves", request, signal);
    answers.set(metric, { basis, isCurve: curves.some(({ total }) => total > 1) });
    return answers.get(metric).isCurve;
  };
}
