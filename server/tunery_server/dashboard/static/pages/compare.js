// Studies side by side: their winners, their progress against cost, and how their specs and their code differ.

import { statement } from "../answers/statements.js";
import { call, pause } from "../api.js";
import { fill, h } from "../dom.js";
import { brief, costWithUnit, count, studyPath, trialPath } from "../format.js";
import { axis, colour, figure, label } from "../plots/figure.js";
import { panel } from "../plots/panel.js";
import { wantsLog } from "../study/dimensions.js";
import { resultText } from "../study/estimates.js";
import { card, empty, pill } from "../widgets.js";

/** A comparison reads every trial of every study. */
const REFRESH = 15000;
const COLOURS = ["mark-succeeded", "best", "mark-running", "mark-infeasible", "mark-failed", "mark-stopped"];

function grid(title, studies, rows) {
  const heading = ({ study }) => h("th", { scope: "col" }, h("a", { href: studyPath(study.name) }, study.name));
  const row = ([name, cells]) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      cells.map((cell) => h("td", cell)),
    );
  const table = h(
    "table.compared",
    { "aria-label": title },
    h("thead", h("tr", h("td"), studies.map(heading))),
    h("tbody", rows.map(row)),
  );
  return h(".scroller", { tabindex: 0 }, table);
}

function result({ study, best }, metric) {
  if (!best || !study.spec.objectives.some((objective) => objective.metric === metric)) return "";
  return resultText(best, metric);
}

function winners({ studies, statements }) {
  const across = (names) => [...new Set(studies.flatMap(names))];
  const metrics = across(({ study }) => study.spec.objectives.map(({ metric }) => metric));
  const parameters = across(({ best }) => Object.keys(best?.parameters ?? {})).sort();
  const link = ({ study, best }) => (best ? h("a", { href: trialPath(study.name, best.number) }, best.number) : "none");
  const value = (best, name) => best && Object.hasOwn(best.parameters, name) && brief(best.parameters[name]);
  const rows = [
    ["State", studies.map(({ study }) => pill(study.state))],
    ["Trials", studies.map(({ study }) => count(study.counts.total))],
    ["Cost", studies.map(({ study }) => costWithUnit(study.cost, study.spec.budget))],
    ["Best trial", studies.map(link)],
    ...metrics.map((metric) => [metric, studies.map((each) => h("strong", result(each, metric)))]),
    ...parameters.map((name) => [name, studies.map(({ best }) => value(best, name))]),
    ["Code", studies.map(({ best }) => best?.code && h("code", best.code.digest.slice(0, 12)))],
  ].filter(([, cells]) => cells.some(Boolean));
  return card("The winners", null, h(".said", statements.map(statement)), grid("The winners", studies, rows));
}

function progress(signal) {
  const plot = figure("Each study's best result so far, against what it had cost", signal);
  return panel("Best so far", plot.element, signal, async ({ studies, cost_unit }) => {
    const [{ metric, goal }] = studies[0].study.spec.objectives;
    const hasSameObjective = ({ objectives: [own] }) => own.metric === metric && own.goal === goal;
    const drawn = studies.filter(({ study, costs }) => costs.length && hasSameObjective(study.spec));
    if (!drawn.length) return { nothing: ["No results yet"] };
    const isInHours = cost_unit === "seconds" && drawn.some(({ costs }) => costs.at(-1) > 7200);
    const traces = drawn.map(({ study, costs, values }, index) => ({
      type: "scatter",
      mode: "lines+markers",
      name: label(study.name, 24),
      x: costs.map((cost) => (isInHours ? cost / 3600 : cost)),
      y: values,
      line: { shape: "hv", color: colour(COLOURS[index % COLOURS.length]), dash: index < COLOURS.length ? "" : "dot" },
      marker: { size: 5 },
      hoverinfo: "x+y+name",
    }));
    await plot.draw({}, traces, {
      showlegend: true,
      xaxis: axis(isInHours ? "hours" : cost_unit, { rangemode: "tozero" }),
      yaxis: axis(metric, { log: wantsLog(drawn.flatMap(({ values }) => values)) }),
    });
  });
}

function specs({ studies, spec_differences }) {
  const rows = spec_differences.map(({ key, values }) => [key, values.map((text) => text && h("code", text))]);
  const body = rows.length ? grid("The study files", studies, rows) : empty("They are the same, but for their names");
  return card("The study files", null, body);
}

function code({ studies, code_differences }) {
  const line = (text) => h("span", { "data-change": { "+": "added", "-": "removed" }[text[0]] }, `${text}\n`);
  const file = ({ study, path, change, diff }) => [
    h("p", h("code", path), ` was ${change} from `, h("b", studies[0].study.name), " to ", h("b", study)),
    diff && h("pre", diff.split("\n").map(line)),
  ];
  const digests = new Set(studies.map(({ best }) => best?.code?.digest));
  const verdict = digests.size > 1 || digests.has(undefined) ? "It is not all pinned, so it cannot be compared" : "";
  const body = code_differences.length ? h(".said", code_differences.map(file)) : empty(verdict || "It is the same");
  return card("The code of the best trials", null, body);
}

export async function comparePage(root, signal, names) {
  const [above, below, plot] = [h(".stack", empty("Loading…")), h(".stack"), progress(signal)];
  const panels = h(".panels", { hidden: true }, plot.element);
  root.append(h(".heading", h("h1", "Compare")), h(".stack.comparison", above, panels, below));
  try {
    for (let isLive = true; isLive && !signal.aborted; await pause(REFRESH)) {
      const reply = await call("CompareStudies", { studies: names }, signal);
      fill(above, winners(reply));
      fill(below, specs(reply), code(reply));
      panels.hidden = false;
      plot.update(reply);
      isLive = reply.studies.some(({ study }) => study.state === "active" || study.state === "paused");
    }
  } catch (error) {
    const back = h("a", { href: "#/" }, "See the studies");
    if (!signal.aborted) root.replaceChildren(empty("These cannot be compared", error.message, h("br"), back));
  }
}
