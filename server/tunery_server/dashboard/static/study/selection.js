// What the plots and the table show, given a study's trials and the user's choices.

import { estimatesOf, metricsOf, parametersOf, wantsLog } from "./dimensions.js";
import { parseFilter } from "./filter.js";

export function select({ study, trials, best, choices, loaded, endings }) {
  const metrics = metricsOf(study.spec, trials);
  const parameters = parametersOf(study.spec, trials);
  const estimates = estimatesOf(study.spec);
  const dimensions = [...metrics, ...parameters];
  const metric = metrics.find(({ name }) => name === choices.metric) ?? metrics[0];
  const { test, problem } = parseFilter(choices.text, [...estimates, ...dimensions]);
  const matching = trials.filter((trial) => (!choices.states.size || choices.states.has(trial.state)) && test(trial));
  const brushes = dimensions.filter(({ key }) => choices.brushes.has(key)).map((d) => [d, choices.brushes.get(d.key)]);
  const within = (trial) => brushes.every(([{ at }, [low, high]]) => at(trial) >= low && at(trial) <= high);
  const log = choices.log ?? wantsLog(trials.map(metric.at));
  return {
    study,
    best,
    loaded,
    endings,
    metrics,
    estimates,
    parameters,
    metric,
    log,
    trim: choices.trim,
    problem,
    brushes,
    all: trials,
    trials: matching.filter(within),
  };
}
