// The tiles at the top of a study's page.

import { h } from "../dom.js";
import { brief, costLimit, costText, count, countsCost, duration, exact, moment, plural } from "../format.js";
import { meter, progress, spent } from "../widgets.js";
import { trialLink } from "./choices.js";
import { basis, estimateOf, isNoisy, resultText } from "./estimates.js";

const tile = (kind, label, figure, ...detail) => h(`.tile.${kind}`, h(".label", label), h(".figure", figure), detail);

const bound = ({ metric, min, max }) => [min != null && `${metric} ≥ ${min}`, max != null && `${metric} ≤ ${max}`];

function bestTile(feed) {
  const { name, spec, best_trial } = feed.study;
  const [{ metric, goal, target }, ...others] = spec.objectives;
  const trial = feed.trial(best_trial);
  const terms = [target != null && `target ${target}`, ...(spec.constraints ?? []).flatMap(bound)].filter(Boolean);
  const label = [`${goal === "maximize" ? "Highest" : "Lowest"} ${metric}`, ...terms].join(" · ");
  if (!trial) {
    const why = best_trial ? "Loading…" : `No trial has a result${spec.constraints ? " within the constraints" : ""}.`;
    return tile("best", label, "–", h(".detail", why));
  }
  const rest = others.map((other) => `${other.metric} ${resultText(trial, other.metric)} · `).join("");
  const front = others.length > 0 && ` · ${plural(feed.best.size, "trial")} on the front`;
  const link = h("small", rest, h("a", { href: trialLink(name, trial.number) }, `trial ${trial.number}`), front);
  const pair = ([key, value]) => h("span.pair", { title: exact(value) }, `${key} `, h("b", brief(value, 4)));
  const first = metric in trial.metrics ? `; its first run gave ${brief(trial.metrics[metric])}` : "";
  return tile(
    "best",
    label,
    [resultText(trial, metric, 6), link],
    isNoisy(trial) && h(".detail", `To expect ${basis(estimateOf(trial, metric))}${first}`),
    h(".detail", Object.entries(trial.parameters).map(pair)),
  );
}

function timeTile({ state, counts, spec, active_time, create_time }) {
  const seconds = parseFloat(active_time);
  const done = spent(counts).total - counts.pending - counts.running;
  const left =
    state === "active" && counts.running > 0 && done >= 3 && ((spec.budget?.max_trials - done) * seconds) / done;
  const limit = spec.budget?.max_duration;
  const aside = limit ? `of ${limit}` : left > 0 && `about ${duration(left)} left`;
  const since = h(".detail", `since ${moment(create_time, "short")}`);
  return tile("", "Active time", [duration(seconds), h("small", aside)], since);
}

function costTile({ cost, spec: { budget } }) {
  const limit = budget.max_cost != null && `of ${budget.max_cost}`;
  const figure = [costText(cost, budget), h("small", [limit, budget.cost_metric].filter(Boolean).join(" "))];
  return tile("cost", "Cost", figure, limit && meter(Math.min(cost / costLimit(budget), 1)));
}

export function tiles(feed) {
  const { study } = feed;
  const { counts, spec } = study;
  const most = spec.budget?.max_trials;
  const ended = spent(counts).total - counts.pending - counts.running;
  // Repeats that confirm the leaders may go past the budget.
  const done = [count(ended), h("small", most && `${ended > most ? "budget" : "of"} ${count(most)}`)];
  const stopping = spec.early_stopping?.name;
  const where = spec.run ? `on ${spec.run.workers.join(", ")}` : "run by clients";
  const how = [where, stopping && stopping !== "none" && `${stopping} stopping`].filter(Boolean).join(" · ");
  return [
    bestTile(feed),
    tile("", "Trials done", done, progress(study)),
    countsCost(spec.budget) && costTile(study),
    timeTile(study),
    tile("", "Algorithm", h("span", { title: study.algorithm_reason }, study.algorithm), h(".detail", how)),
  ];
}
