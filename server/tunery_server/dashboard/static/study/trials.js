// The table of a study's trials.

import { fill, h } from "../dom.js";
import { brief, costText, count, countsCost, duration, elapsed, exact, numberIn } from "../format.js";
import { shortLabels } from "../plots/labels.js";
import { sorted, table } from "../table.js";
import { card, empty, pill } from "../widgets.js";
import { trialLink } from "./choices.js";
import { basis, estimateOf, isNoisy, withError } from "./estimates.js";
import { countsStopped, hasFailed, mayWin } from "./ranking.js";

/** Besides the objectives. The metric that the user picks, and the one that they sort by, always show. */
const MOST_METRICS = 6;
const LONGEST_VALUE = 36;

const valueCell = (value, text = brief(value), kind = "") => h(`span.${kind}`, { title: exact(value) }, text);

/** By an objective, results come first, then values so far, then those that break a constraint, then failures. */
function objectiveTier(trial, spec) {
  if (!mayWin(trial)) return hasFailed(trial) ? 3 : 2;
  return trial.state === "succeeded" || (trial.state === "stopped" && countsStopped(spec)) ? 0 : 1;
}

function parameterColumn({ key, name, raw, at, numeric, labels = [] }) {
  const texts = numeric ? [] : shortLabels(labels, LONGEST_VALUE);
  const value = (trial) => (Number.isNaN(numberIn(raw(trial))) ? exact(raw(trial)) : numberIn(raw(trial)));
  const cell = (trial) => valueCell(raw(trial), texts[at(trial)]);
  return { key, title: name, kind: numeric ? "number" : "", value, cell };
}

function metricColumn({ key, name, raw, at, objective, sign }, spec, tier) {
  const column = { key, title: Object.hasOwn(spec.parameters, name) ? key : name, value: at };
  if (!objective) return { ...column, kind: "number", tier: hasFailed, cell: (trial) => valueCell(raw(trial)) };
  const cell = (trial) => valueCell(raw(trial), undefined, mayWin(trial) ? "" : "no-result");
  return { ...column, kind: "objective", descending: sign < 0, tier, cell };
}

function estimateColumn({ key, name, metric, sign, at }, tier) {
  const cell = (trial) => {
    const estimate = estimateOf(trial, metric);
    return estimate && h("span", { title: `${estimate.mean} ${basis(estimate)}` }, withError(estimate));
  };
  return { key, title: name, kind: "objective", descending: sign < 0, value: at, tier, cell };
}

/** Its key is the filter's name for it. */
const numberColumn = (title, value, cell = value) => ({
  key: title.toLowerCase().replace(" ", "_"),
  title,
  kind: "number",
  value: (trial) => value(trial) ?? NaN,
  cell,
});

const textColumn = (title, value, more) => ({ key: title.toLowerCase(), title, value, ...more });

function repeatColumns({ name, spec }) {
  const first = ({ repeat_of }) => repeat_of && h("a", { href: trialLink(name, repeat_of) }, repeat_of);
  return [
    numberColumn("Repeats", (trial) => estimateOf(trial, spec.objectives[0].metric)?.count),
    numberColumn("Repeat of", (trial) => trial.repeat_of, first),
    numberColumn("Seed", (trial) => trial.seed),
  ];
}

function codeColumns(trials) {
  const hash = (text, note) => text && h("span.hash", { title: text }, text.slice(0, 8), note);
  const digest = ({ code }) => code?.digest;
  const commit = ({ code }) => hash(code?.commit, code?.dirty && h("span.muted", " dirty"));
  return [
    trials.some(({ code }) => code) && textColumn("Code", digest, { cell: (trial) => hash(digest(trial)) }),
    trials.some(({ code }) => code?.commit) && textColumn("Commit", ({ code }) => code?.commit, { cell: commit }),
  ];
}

/** Without a budget for it, a cost is worth a column where it is not just the duration, as with several GPUs. */
const hasCosts = ({ study, all }) =>
  countsCost(study.spec.budget) || all.some((trial) => trial.end_time && trial.cost > 1.2 * elapsed(trial) + 5);

function columnsOf(view, order) {
  const { study, all, metrics, estimates, metric, parameters, best } = view;
  const others = metrics
    .filter((each) => !each.objective)
    .filter((each, index) => index < MOST_METRICS || each === metric || each.key === order.key);
  const link = ({ number }) => [
    best.has(number) && h("span.star", { role: "img", "aria-label": "best", title: "best" }, "★"),
    h("a", { href: trialLink(study.name, number) }, number),
  ];
  const tier = (trial) => objectiveTier(trial, study.spec);
  const message = (trial) => [trial.violation, trial.message].filter(Boolean).join("; ");
  const state = (trial) => h("span", { title: message(trial) }, pill(trial.state));
  const step = (trial) => trial.step ?? undefined;
  const cost = (trial) => costText(trial.cost, study.spec.budget);
  return [
    { ...numberColumn("Trial", (trial) => trial.number, link), key: "number" },
    textColumn("State", (trial) => trial.state, { cell: state }),
    all.some(isNoisy) && estimates.map((each) => estimateColumn(each, tier)),
    metrics.filter((each) => each.objective).map((each) => metricColumn(each, study.spec, tier)),
    parameters.map(parameterColumn),
    others.map((each) => metricColumn(each, study.spec)),
    all.some((trial) => trial.repeat_of) && repeatColumns(study),
    all.some((trial) => trial.step > 1) && numberColumn("Step", step, (trial) => brief(step(trial))),
    numberColumn("Duration", elapsed, (trial) => duration(elapsed(trial))),
    hasCosts(view) && numberColumn("Cost", (trial) => trial.cost, cost),
    new Set(all.map((trial) => trial.worker).filter(Boolean)).size > 1 && textColumn("Worker", (trial) => trial.worker),
    codeColumns(all),
    textColumn("Message", message, {
      kind: "message",
      cell: (trial) => h("span", { title: message(trial) }, message(trial)),
    }),
  ]
    .flat()
    .filter(Boolean);
}

/** These trials as the view's table would list them. */
export const inTableOrder = (trials, view, order) => sorted(trials, columnsOf(view, order), order);

function whyNone({ study, all, loaded }) {
  if (!loaded) return empty("Loading…");
  if (all.length) return empty("No trial matches", "Clear the filter, the pressed buttons or the brushed ranges.");
  if (study.spec.run) return empty("No trials yet");
  const ways = [h("code", "study.suggest()"), " in Python, or ", h("code", "tunery suggest")];
  return empty("No trials yet", "This study has no run section, so its clients ask for trials: ", ways, ".");
}

export function trialTable(order, onchange) {
  const rows = table("Trials", order, onchange);
  const [caption, notice] = [h("span.caption"), h("div")];
  function update(view) {
    const { trials, all, loaded, study } = view;
    rows.update(columnsOf(view, order), trials, (trial) => (view.best.has(trial.number) ? "best" : ""));
    const part = trials.length < all.length ? `${count(trials.length)} of ` : "";
    fill(caption, loaded ? part + count(all.length) : `loading ${count(all.length)} of ${count(study.counts.total)}…`);
    fill(notice, !trials.length && whyNone(view));
  }
  return { element: card("Trials", caption, rows.element, notice), update };
}
