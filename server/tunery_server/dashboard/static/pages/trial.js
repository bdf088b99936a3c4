import { call, mayChange } from "../api.js";
import { fill, h } from "../dom.js";
import { brief, costWithUnit, count, duration, elapsed, moment } from "../format.js";
import { scaleOf } from "../plots/scales.js";
import { retry, stopTrial } from "../study/actions.js";
import { currentTab, readChoices, tabLink, trialLink } from "../study/choices.js";
import { metricsOf, parametersOf } from "../study/dimensions.js";
import { basis, estimateOf, isNoisy, pointOf, withError } from "../study/estimates.js";
import { hasEnded } from "../study/feed.js";
import { driverNotice, failure } from "../study/notices.js";
import { select } from "../study/selection.js";
import { inTableOrder } from "../study/trials.js";
import { table } from "../table.js";
import { trialCurves } from "../trial/curves.js";
import { logView } from "../trial/log.js";
import { action, card, copyable, empty, facts, jobLink, pill } from "../widgets.js";

const ALL_DIGITS = 17;
const RUN_COLUMNS = [
  { title: "Run", cell: (run) => run.number },
  {
    title: "Worker",
    cell: (run) => [run.worker, run.machine, run.gpus.length && `GPU ${run.gpus}`].filter(Boolean).join(" · "),
  },
  {
    title: "Job",
    cell: (run) => [jobLink(run.url, run.job), run.evaluation && h("span.muted", " · evaluation, after training")],
  },
  { title: "Started", cell: (run) => moment(run.start_time) },
  { title: "Duration", kind: "number", cell: (run) => duration(elapsed(run)) },
  { title: "Exit code", kind: "number", cell: (run) => run.exit_code },
  { title: "Message", kind: "prose", cell: (run) => run.message },
];

/** Each value, and where it lies in its range. */
function parameterFacts({ spec }, trial) {
  const row = (parameter) => {
    if (parameter.raw(trial) === undefined) return [parameter.name, h("span.muted", "not active")];
    const left = `${100 * scaleOf(parameter, [trial], parameter.log).share(parameter.at(trial))}%`;
    const title = parameter.labels?.join(", ") ?? parameter.bounds.join(" to ");
    const place = parameter.numeric && h("span.place", { title }, h("span", { style: { left } }));
    return [parameter.name, h(".spread", brief(parameter.raw(trial), ALL_DIGITS) || '""', place)];
  };
  return facts(parametersOf(spec, [trial]).map(row));
}

function metricFacts({ spec }, trial) {
  const row = ({ name, raw, objective }) =>
    raw(trial) !== undefined && [name, h(objective ? "strong" : "span", brief(raw(trial), ALL_DIGITS))];
  return Object.keys(trial.metrics).length ? facts(metricsOf(spec, [trial]).map(row)) : empty("None reported");
}

function estimateFacts({ spec }, trial) {
  const row = ({ metric }) => {
    const estimate = estimateOf(trial, metric);
    return estimate && [metric, [h("strong", withError(estimate)), h("span.muted", ` ${basis(estimate)}`)]];
  };
  return facts(spec.objectives.map(row));
}

const pointColumns = ({ name, spec }, shown) => [
  {
    title: "Trial",
    kind: "number",
    cell: ({ number }) => (number === shown ? h("strong", number) : h("a", { href: trialLink(name, number) }, number)),
  },
  { title: "State", cell: (trial) => pill(trial.state) },
  { title: "Seed", kind: "number", cell: (trial) => trial.seed },
  ...metricsOf(spec, []).map(({ key, name, raw }) => ({
    key,
    title: name,
    kind: "number",
    cell: (t) => brief(raw(t)),
  })),
  { title: "Message", kind: "prose", cell: (trial) => trial.message },
];

const codeOf = ({ digest, commit, dirty }) =>
  [digest.slice(0, 12), commit && `commit ${commit.slice(0, 12)}${dirty ? " (dirty)" : ""}`].filter(Boolean).join(", ");

function pythonOf({ interpreter, version, packages }, open) {
  const lines = Object.entries(packages).map((each) => each.join("=="));
  const list = h("pre.code", [interpreter, ...lines.sort()].join("\n"));
  return h("details", { open }, h("summary", `${version}, ${lines.length} packages`), list);
}

const details = ({ spec }, trial, run, showsPackages) =>
  facts([
    ["Started", moment(trial.start_time)],
    ["Duration", duration(elapsed(trial))],
    ["Cost", costWithUnit(trial.cost, spec.budget)],
    ["Seed", String(trial.seed)],
    [
      "Repeat of",
      trial.repeat_of && h("a", { href: trialLink(trial.study, trial.repeat_of) }, `trial ${trial.repeat_of}`),
    ],
    ["Step", brief(trial.step ?? undefined)],
    ["Chosen by", trial.origin],
    ["Note", trial.note],
    ["Starts from", trial.parent && h("a", { href: trialLink(trial.study, trial.parent) }, `trial ${trial.parent}`)],
    ["Worker", trial.worker],
    ["Host", run?.host],
    ["Image", run?.image],
    ["Code", trial.code && codeOf(trial.code)],
    ["Python", run?.python && pythonOf(run.python, showsPackages)],
    ["Client", trial.client_id],
    ["Job", jobLink(trial.url)],
    ["Tracker", jobLink(trial.tracker_url)],
    ["Outputs", trial.outputs],
  ]);

/** The trials that the study's table lists, in its order. This one is among them even if the filter leaves it out. */
function listedWith(feed, number) {
  const choices = readChoices();
  const view = select(feed, choices);
  const shown = new Set(view.trials);
  const trials = view.all.filter((trial) => shown.has(trial) || trial.number === number);
  return inTableOrder(trials, view, choices.order).map((trial) => trial.number);
}

function buttonsOf(feed, { number, state, study_uid }, listed) {
  const index = listed.indexOf(number);
  const neighbour = (other, text) =>
    h("a.button", other ? { href: trialLink(feed.name, other) } : { "aria-disabled": "true" }, text);
  const isOwn = mayChange(feed.study);
  return [
    isOwn && !hasEnded({ state }) && action("Stop trial", () => stopTrial(feed, number, study_uid)),
    isOwn && hasEnded({ state }) && state !== "succeeded" && action("Retry", () => retry(feed, { trials: [number] })),
    index >= 0 &&
      listed.length > 1 && [
        neighbour(listed[index - 1], "← Previous"),
        h("span.muted", { title: "In the study's table" }, `${count(index + 1)} of ${count(listed.length)}`),
        neighbour(listed[index + 1], "Next →"),
      ],
  ];
}

export function trialPage(root, signal, feed, number) {
  const [title, buttons, message, notice] = [h(".title"), h(".buttons"), h("p.about"), h("div")];
  const [parameters, metrics, about, command] = [h(".body"), h(".body"), facts([]), h("pre.code", { tabindex: 0 })];
  const [curves, log, runs] = [trialCurves(signal), logView(feed.name, number, signal), table("Runs")];
  const [runsCard, commandCard] = [card("Runs", null, runs.element), copyable("Run it again", command)];
  const [estimate, repeats] = [h(".body"), table("Trials of this point")];
  const pointCard = card("This point", null, estimate, repeats.element);
  const lists = h(
    ".thirds",
    card("Parameters", null, parameters),
    card("Metrics", null, metrics),
    card("Details", null, h(".body", about)),
  );
  const page = h(
    "div",
    h(".heading", title, buttons),
    message,
    notice,
    h(".stack", lists, pointCard, curves.element, log.element, runsCard, commandCard),
  );
  const request = { study: feed.name, trial: number };
  let [loaded, seen, busy, commandFor] = [null, null, false, null];
  let listed = { numbers: [] };
  commandCard.hidden = true;
  root.append(empty("Loading…"));

  function draw() {
    const { study } = feed;
    const { trial } = loaded;
    const best = feed.best.has(number) && pill(study.spec.objectives.length > 1 ? "on the front" : "best");
    const back = h("a", { href: tabLink(feed.name, currentTab()) }, feed.name);
    fill(title, h("h1", back, ` / Trial ${number}`), pill(trial.state), best);
    if (feed.loaded && listed.version !== feed.version)
      listed = { version: feed.version, numbers: listedWith(feed, number) };
    fill(buttons, buttonsOf(feed, trial, listed.numbers));
    fill(message, [trial.violation, trial.message].filter(Boolean).join("; "));
    fill(notice, driverNotice(feed));
    fill(parameters, parameterFacts(study, trial));
    fill(metrics, metricFacts(study, trial));
    // Fact by fact, since the duration keeps changing while the user reads the others.
    fill(about, [...details(study, trial, loaded.runs.at(-1), about.querySelector("details")?.open).children]);
    const ofPoint = feed.trials.filter((other) => pointOf(other) === pointOf(trial));
    fill(estimate, estimateFacts(study, trial));
    repeats.update(pointColumns(study, number), ofPoint.length > 1 ? ofPoint : []);
    pointCard.hidden = ofPoint.length < 2 && !isNoisy(trial);
    runs.update(RUN_COLUMNS, loaded.runs);
    runsCard.hidden = !loaded.runs.length;
    if (!page.isConnected) root.replaceChildren(page);
  }

  async function loadCommand() {
    const reply = await call("GetCommand", request, signal).catch((error) => ({ command: `# ${error.message}` }));
    fill(command, reply.command);
    commandCard.hidden = !reply.command;
  }

  /** The feed says when the trial has changed, but does not have its runs. */
  async function refresh() {
    if (feed.error) return root.replaceChildren(failure(feed.error));
    if (!feed.study || busy) return;
    if (loaded && seen === feed.trial(number)) return draw();
    const known = feed.trial(number);
    busy = true;
    try {
      loaded = await call("GetTrial", request, signal);
    } catch (error) {
      if (!signal.aborted) root.replaceChildren(failure(error));
      return;
    } finally {
      busy = false;
    }
    if (signal.aborted) return;
    seen = known;
    curves.update(feed.study, loaded.trial);
    log.update(loaded.trial, loaded.runs);
    const version = `${loaded.trial.run} ${feed.study.revision}`;
    if (commandFor !== version) loadCommand();
    commandFor = version;
    refresh();
  }
  feed.listen(refresh, signal);
}
