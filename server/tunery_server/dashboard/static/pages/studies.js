import { call, caller, list, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { ago, count, moment, studyPath } from "../format.js";
import { resultText } from "../study/estimates.js";
import { table } from "../table.js";
import { empty, pill, progress, spent } from "../widgets.js";

export function studiesPage(root, signal) {
  const search = h("input", {
    type: "search",
    placeholder: "Find a study",
    "aria-label": "Find a study",
    oninput: draw,
  });
  const rows = table("Studies", { key: "Created", sign: -1, page: 0 });
  const notice = h("div", empty("Loading…"));
  const bests = new Map();
  let studies = null;

  /** Fetched only for the rows that show, and again only when the study has changed. */
  function best(study) {
    const { metric, goal } = study.spec.objectives[0];
    const known = bests.get(study.uid) ?? {};
    if (study.best_trial && known.time !== study.update_time) {
      bests.set(study.uid, Object.assign(known, { time: study.update_time }));
      call("GetTrial", { study: study.name, trial: study.best_trial }, signal)
        .then(({ trial }) => (known.text = resultText(trial, metric)))
        .then(draw, () => {});
    }
    const more = study.spec.objectives.length > 1 ? ` +${study.spec.objectives.length - 1}` : "";
    const value = study.best_trial ? known.text : "";
    return [value && h("strong", `${value} `), h("span.muted", `${metric} ${goal === "maximize" ? "↑" : "↓"}${more}`)];
  }

  function trials(study) {
    const most = study.spec.budget?.max_trials;
    return h(".inline", progress(study), count(spent(study.counts).total) + (most ? ` / ${count(most)}` : ""));
  }

  const time = (title, field) => ({
    title,
    descending: true,
    value: (study) => Date.parse(study[field]),
    cell: (study) => h("span", { title: moment(study[field]) }, ago(study[field])),
  });
  const columns = [
    { title: "Study", value: (s) => s.name, cell: (s) => h("a.strong", { href: studyPath(s.name) }, s.name) },
    { title: "State", value: (s) => s.state, cell: (s) => pill(s.state) },
    { title: "Trials", value: (s) => s.counts.total, cell: trials, descending: true },
    { title: "Best", cell: best },
    { title: "Algorithm", value: (s) => s.algorithm },
    time("Created", "create_time"),
    time("Changed", "update_time"),
    {
      title: "Message",
      kind: "message",
      value: (s) => s.message,
      cell: (s) => h("span", { title: s.message }, s.message),
    },
  ];

  function draw() {
    if (!studies) return;
    const wanted = search.value.trim().toLowerCase();
    const text = ({ name, state, owner, spec }) =>
      [name, state, owner, spec.owner, spec.description].join("\n").toLowerCase();
    const found = studies.filter((study) => text(study).includes(wanted));
    rows.update(columns, found);
    const start = [
      "Start one with ",
      h("code", "tunery run study.yaml"),
      ", or ",
      h("a", { href: "#/new" }, "paste a study file"),
      ".",
    ];
    fill(notice, !found.length && (studies.length ? empty("No study matches") : empty("No studies yet", start)));
  }

  root.append(
    h(
      ".heading",
      h("h1", "Studies"),
      h(".buttons", search, caller.role !== "viewer" && h("a.button.primary", { href: "#/new" }, "New study")),
    ),
    h("section.card", rows.element, notice),
  );
  async function load() {
    studies = await list("ListStudies", {}, "studies", signal);
    draw();
  }
  poll(2000, signal, load, (error) => fill(notice, empty("The studies cannot be listed", error.message)));
}
