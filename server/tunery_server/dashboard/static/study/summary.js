// The tiles at the top of a study's page.

import { h } from "../dom.js";
import { brief, count, duration, exact, moment, plural, trialPath } from "../format.js";
import { progress, spent } from "../widgets.js";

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
  const rest = others.map((other) => `${other.metric} ${brief(trial.metrics[other.metric])} · `).join("");
  const front = others.length > 0 && ` · ${plural(feed.best.size, "trial")} on the front`;
  const link = h("small", rest, h("a", { href: trialPath(name, trial.number) }, `trial ${trial.number}`), front);
  const pair = ([key, value]) => h("span.pair", { title: exact(value) }, `${key} `, h("b", brief(value, 4)));
  return tile(
    "best",
    label,
    [brief(trial.metrics[metric], 6), link],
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
  return tile("", "Active time", [duration(seconds), h("small", aside)], h(".detail", `since ${moment(create_time)}`));
}

export function tiles(feed) {
  const { study } = feed;
  const { counts, spec } = study;
  const most = spec.budget?.max_trials;
  const done = [count(spent(counts).total - counts.pending - counts.running), h("small", most && `of ${count(most)}`)];
  const stopping = spec.early_stopping?.name;
  const where = spec.run ? `on ${spec.run.workers.join(", ")}` : "run by clients";
  const how = [where, stopping && stopping !== "none" && `${stopping} stopping`].filter(Boolean).join(" · ");
  return [
    bestTile(feed),
    tile("", "Trials done", done, progress(study)),
    timeTile(study),
    tile("", "Algorithm", h("span", { title: study.algorithm_reason }, study.algorithm), h(".detail", how)),
  ];
}
