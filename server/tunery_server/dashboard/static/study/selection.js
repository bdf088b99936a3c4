// What the plots and the table show, given a study's trials and the user's choices.

import { estimatesOf, metricsOf, parametersOf, wantsLog } from "./dimensions.js";
import { applyFilter } from "./filter.js";
import { GROUPS } from "./groups.js";

export function select({ study, trials, best, loaded, endings }, choices) {
  const metrics = metricsOf(study.spec, trials);
  const parameters = parametersOf(study.spec, trials);
  const estimates = estimatesOf(study.spec);
  const dimensions = [...metrics, ...parameters];
  const metric = metrics.find(({ name }) => name === choices.metric) ?? metrics[0];
  const { matching, problem } = applyFilter(choices.text, trials, { parameters, metrics, estimates });
  const groups = [...choices.groups].map((name) => GROUPS.get(name));
  const inGroups = (trial) => !groups.length || groups.some(({ has }) => has(trial, best));
  const brushes = dimensions.filter(({ key }) => choices.brushes.has(key)).map((d) => [d, choices.brushes.get(d.key)]);
  const within = (trial) => brushes.every(([{ at }, [low, high]]) => at(trial) >= low && at(trial) <= high);
  return {
    study,
    best,
    loaded,
    endings,
    metrics,
    estimates,
    parameters,
    metric,
    /** What tells good trials from bad ones. */
    objective: metric.objective ? metric : metrics[0],
    log: choices.log ?? wantsLog(trials.map(metric.at)),
    trim: choices.trim,
    problem: loaded ? problem : "",
    brushes,
    all: trials,
    trials: matching.filter((trial) => inGroups(trial) && within(trial)),
  };
}
