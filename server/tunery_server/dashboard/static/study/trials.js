// The table of a study's trials.

import { fill, h } from "../dom.js";
import { brief, costText, count, countsCost, duration, elapsed, exact, trialPath } from "../format.js";
import { table } from "../table.js";
import { card, empty, pill } from "../widgets.js";
import { basis, estimateOf, isNoisy, withError } from "./estimates.js";

/** Besides the objectives. The metric that the user picks always shows. */
const MOST_METRICS = 6;

function valueColumn(dimension) {
  const { key, name, raw, at, objective, numeric = true } = dimension;
  return {
    key,
    title: name,
    kind: objective ? "objective" : numeric ? "number" : "",
    descending: dimension.sign < 0,
    value: numeric ? at : (trial) => exact(raw(trial)),
    cell: (trial) => h("span", { title: exact(raw(trial)) }, brief(raw(trial))),
  };
}

function estimateColumn({ key, name, metric, sign, at }) {
  const cell = (trial) => {
    const estimate = estimateOf(trial, metric);
    return estimate && h("span", { title: `${estimate.mean} ${basis(estimate)}` }, withError(estimate));
  };
  return { key, title: name, kind: "objective", descending: sign < 0, value: at, cell };
}

function repeatColumns({ name }) {
  const first = ({ repeat_of }) => repeat_of && h("a", { href: trialPath(name, repeat_of) }, repeat_of);
  return [
    { title: "Seed", kind: "number", value: (trial) => trial.seed },
    { title: "Repeat of", kind: "number", value: (trial) => trial.repeat_of ?? NaN, cell: first },
  ];
}

function columnsOf({ study, all, metrics, estimates, metric, parameters, best }) {
  const others = metrics
    .filter((each) => !each.objective)
    .filter((each, index) => index < MOST_METRICS || each === metric);
  const link = ({ number }) => [
    best.has(number) && h("span.star", { role: "img", "aria-label": "best", title: "best" }, "★"),
    h("a", { href: trialPath(study.name, number) }, number),
  ];
  const message = (trial) => h("span", { title: trial.message }, trial.message);
  return [
    { key: "number", title: "Trial", kind: "number", value: (trial) => trial.number, cell: link },
    { title: "State", value: (trial) => trial.state, cell: (trial) => pill(trial.state) },
    ...(all.some(isNoisy) ? estimates.map(estimateColumn) : []),
    ...[...metrics.filter((each) => each.objective), ...parameters, ...others].map(valueColumn),
    ...(all.some((trial) => trial.repeat_of) ? repeatColumns(study) : []),
    all.some((trial) => trial.step > 1) && {
      title: "Step",
      kind: "number",
      value: (trial) => trial.step ?? NaN,
      cell: (trial) => brief(trial.step ?? undefined),
    },
    { title: "Duration", kind: "number", value: elapsed, cell: (trial) => duration(elapsed(trial)) },
    countsCost(study.spec.budget) && {
      title: "Cost",
      kind: "number",
      value: (trial) => trial.cost,
      cell: (trial) => costText(trial.cost, study.spec.budget),
    },
    new Set(all.map((trial) => trial.worker).filter(Boolean)).size > 1 && {
      title: "Worker",
      value: (trial) => trial.worker,
    },
    { title: "Message", kind: "message", value: (trial) => trial.message, cell: message },
  ].filter(Boolean);
}

function whyNone({ study, all, loaded }) {
  if (!loaded) return empty("Loading…");
  if (all.length) return empty("No trial matches", "Clear the filter, the chosen states or the brushed ranges.");
  if (study.spec.run) return empty("No trials yet");
  const ways = [h("code", "study.suggest()"), " in Python, or ", h("code", "tunery suggest")];
  return empty("No trials yet", "This study has no run section, so its clients ask for trials: ", ways, ".");
}

export function trialTable(order) {
  const rows = table("Trials", order);
  const [caption, notice] = [h("span.caption"), h("div")];
  function update(view) {
    const { trials, all, loaded, study } = view;
    rows.update(columnsOf(view), trials, (trial) => (view.best.has(trial.number) ? "best" : ""));
    const part = trials.length < all.length ? `${count(trials.length)} of ` : "";
    fill(caption, loaded ? part + count(all.length) : `loading ${count(all.length)} of ${count(study.counts.total)}…`);
    fill(notice, !trials.length && whyNone(view));
  }
  return { element: card("Trials", caption, rows.element, notice), update };
}
