import { call, caller, list, mayCreate, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { ago, costText, count, moment, studyPath } from "../format.js";
import { comparePath } from "../study/compare-with.js";
import { resultText } from "../study/estimates.js";
import { orderFromQuery, orderToQuery, table } from "../table.js";
import { readQuery, writeQuery } from "../url-state.js";
import { action, empty, ownerText, pill, progress, spent, toast } from "../widgets.js";

const STATES = ["active", "paused", "succeeded", "failed", "stopped"];
const NEWEST_FIRST = { key: "created", sign: -1 };

/** The token's name, and the study file's `owner`, by which a team that shares one token tells its studies apart. */
const ownersOf = ({ owner, spec }) => [owner, spec.owner].filter(Boolean);

function matches(study, { search, owner, state }) {
  const text = [study.name, study.state, ...ownersOf(study), study.spec.description].join("\n").toLowerCase();
  const words = search.toLowerCase().split(/\s+/);
  const isOwners = !owner || ownersOf(study).includes(owner);
  return isOwners && (!state || study.state === state) && words.every((word) => text.includes(word));
}

function trialsCell(study) {
  const most = study.spec.budget?.max_trials;
  return h(".inline", progress(study), count(spent(study.counts).total) + (most ? ` / ${count(most)}` : ""));
}

const costCell = ({ cost, spec: { budget } }) =>
  cost > 0 && [costText(cost, budget), budget?.cost_metric && h("span.muted", ` ${budget.cost_metric}`)];

const timeColumn = (title, field) => ({
  title,
  descending: true,
  value: (study) => Date.parse(study[field]),
  cell: (study) => h("span", { title: moment(study[field]) }, ago(study[field])),
});

/** A best trial is fetched only for the rows that show, and again only when its study has changed. */
function bestCells(signal, onLoaded) {
  const bests = new Map();
  return (study) => {
    const { metric, goal } = study.spec.objectives[0];
    const known = bests.get(study.uid) ?? {};
    if (study.best_trial && known.time !== study.update_time && !known.isLoading) {
      bests.set(study.uid, Object.assign(known, { time: study.update_time, isLoading: true }));
      call("GetTrial", { study: study.name, trial: study.best_trial }, signal)
        .then(({ trial }) => (known.text = resultText(trial, metric)))
        .catch(() => (known.text = ""))
        .then(() => {
          known.isLoading = false;
          onLoaded();
        });
    }
    const more = study.spec.objectives.length > 1 ? ` +${study.spec.objectives.length - 1}` : "";
    const value = study.best_trial ? known.text : "";
    return [value && h("strong", `${value} `), h("span.muted", `${metric} ${goal === "maximize" ? "↑" : "↓"}${more}`)];
  };
}

const columnsOf = (tickCell, bestCell) =>
  [
    { title: "", key: "compare", kind: "tick", cell: tickCell },
    { title: "Study", value: (s) => s.name, cell: (s) => h("a.strong", { href: studyPath(s.name) }, s.name) },
    { title: "State", value: (s) => s.state, cell: (s) => pill(s.state) },
    { title: "Owner", value: (s) => s.spec.owner ?? s.owner, cell: (s) => ownerText(s.owner, s.spec.owner) },
    { title: "Trials", value: (s) => s.counts.total, cell: trialsCell, descending: true },
    { title: "Best", cell: bestCell },
    { title: "Cost", kind: "number", value: (s) => s.cost, cell: costCell, descending: true },
    { title: "Algorithm", value: (s) => s.algorithm },
    timeColumn("Created", "create_time"),
    timeColumn("Changed", "update_time"),
    {
      title: "Message",
      kind: "message",
      value: (s) => s.message,
      cell: (s) => h("span", { title: s.message }, s.message),
    },
  ].map((column) => ({ ...column, key: column.key ?? column.title.toLowerCase() }));

/** What is chosen stays on offer, even if no study has it. */
function offer(select, all, values, chosen, textOf = String) {
  const option = (value) => h("option", { value }, textOf(value));
  fill(select, h("option", { value: "" }, all), [...new Set([...values, chosen])].filter(Boolean).map(option));
  if (select.value !== chosen) select.value = chosen;
}

function nothingFound(studies) {
  if (studies.length) return empty("No study matches");
  const paste = [", or ", h("a", { href: "#/new" }, "paste a study file")];
  const start = ["Start one with ", h("code", "tunery run study.yaml"), paste, "."];
  return mayCreate() ? empty("No studies yet", start) : empty("No studies yet");
}

export function studiesPage(root, signal) {
  const query = readQuery();
  const filter = Object.fromEntries(["search", "owner", "state"].map((name) => [name, query.get(name) ?? ""]));
  const [order, ticked] = [orderFromQuery(query, NEWEST_FIRST), new Set(query.getAll("compare"))];
  let studies = null;
  let frame = null;

  const control = (tag, name, label, attributes) =>
    h(tag, { "aria-label": label, oninput: ({ target }) => narrow(name, target.value), ...attributes });
  const search = control("input", "search", "Find a study", { type: "search", placeholder: "Find a study" });
  const [owner, state] = [control("select", "owner", "Owner"), control("select", "state", "State")];
  const [rows, notice, total] = [table("Studies", order, remember), h("div", empty("Loading…")), h("span.muted")];
  const comparing = action("Compare", compare);
  const columns = columnsOf(tickCell, bestCells(signal, drawSoon));

  function remember() {
    writeQuery({ ...filter, ...orderToQuery(order, NEWEST_FIRST), compare: [...ticked] });
  }

  function narrow(name, value) {
    [filter[name], order.page] = [value, 0];
    remember();
    draw();
  }

  /** A button, since a row that is drawn anew hands the focus on to one. */
  function tickCell({ name }) {
    function onclick() {
      if (!ticked.delete(name)) ticked.add(name);
      remember();
      draw();
    }
    const about = { "aria-label": `Compare ${name}`, "aria-checked": String(ticked.has(name)), "data-key": name };
    return h("button", { type: "button", role: "checkbox", ...about, onclick });
  }

  const tickedNames = () => [...ticked].filter((name) => studies?.some((study) => study.name === name));

  function compare() {
    if (tickedNames().length < 2) toast("Tick two or more studies to compare.");
    else location.hash = comparePath(tickedNames());
  }

  function drawSoon() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  function draw() {
    const owners = [...new Set((studies ?? []).flatMap(ownersOf))].sort();
    offer(owner, "All owners", owners, filter.owner, (name) => (name === caller.name ? `${name} (you)` : name));
    offer(state, "All states", STATES, filter.state);
    if (!studies || signal.aborted) return;
    const found = studies.filter((study) => matches(study, filter));
    rows.update(columns, found, ({ name }) => (ticked.has(name) ? "ticked" : ""));
    fill(total, found.length < studies.length && `${count(found.length)} of `, count(studies.length));
    fill(comparing, "Compare", tickedNames().length > 0 && ` (${tickedNames().length})`);
    comparing.hidden = studies.length < 2;
    fill(notice, !found.length && nothingFound(studies));
  }

  search.value = filter.search;
  const creating = mayCreate() && h("a.button.primary", { href: "#/new" }, "New study");
  const tools = h(".buttons.finding", search, owner, state, comparing, creating);
  root.append(
    h(".heading", h(".title", h("h1", "Studies"), total), tools),
    h("section.card.studies", rows.element, notice),
  );
  draw();
  async function load() {
    studies = await list("ListStudies", {}, "studies", signal);
    draw();
  }
  poll(2000, signal, load, (error) => fill(notice, empty("The studies cannot be listed", error.message)));
}
