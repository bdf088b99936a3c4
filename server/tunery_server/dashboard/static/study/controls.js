// The filter, the groups, the brushed ranges and the metric, which the plots and the table all follow.

import { fill, h } from "../dom.js";
import { brief, count } from "../format.js";
import { GROUPS } from "./groups.js";

function rangeText({ name, labels }, [low, high]) {
  if (labels) return `${name}: ${labels.filter((_, index) => index >= low && index <= high).join(", ") || "none"}`;
  return `${name}: ${brief(low, 8)} to ${brief(high, 8)}`;
}

/** `choose(change)` applies a change to the choices. Where no plot shows a metric, its scale is left out. */
export function controls(choices, choose, signal, { hasScale }) {
  const narrow = (change) => () =>
    choose(() => {
      change();
      choices.order.page = 0;
    });
  const filter = h("input", {
    type: "search",
    "aria-label": "Filter trials",
    spellcheck: "false",
    autocapitalize: "off",
    value: choices.text,
    oninput: narrow(() => (choices.text = filter.value)),
  });
  const pickMetric = () => choose(() => Object.assign(choices, { metric: metric.value, log: undefined }));
  const metric = h("select", { "aria-label": "Metric", onchange: pickMetric });
  const log = h("input", { type: "checkbox", onchange: () => choose(() => (choices.log = log.checked)) });
  const trim = h("input", {
    type: "checkbox",
    checked: choices.trim,
    onchange: () => choose(() => (choices.trim = trim.checked)),
  });
  const [chips, problem] = [h(".chips"), h("p.problem", { role: "status" })];

  function focusFilter(event) {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    filter.focus();
  }
  addEventListener("keydown", focusFilter, { signal });

  function groupChip([name, { text, has }], { study, all, best }) {
    const isChosen = choices.groups.has(name);
    const number = study.counts[name] ?? all.filter((trial) => has(trial, best)).length;
    if (!isChosen && (!number || (name === "front" && study.spec.objectives.length === 1))) return;
    const onclick = narrow(() => choices.groups.delete(name) || choices.groups.add(name));
    const attributes = { "data-state": name, "data-key": name, "aria-pressed": String(isChosen) };
    return h("button.chip", { ...attributes, onclick }, `${count(number)} ${text}`);
  }

  function brushChip([dimension, range]) {
    const onclick = narrow(() => choices.brushes.delete(dimension.key));
    return h("button.chip.brush", { title: "Remove this range", onclick }, h("span", rangeText(dimension, range)), "×");
  }

  function update(view) {
    const numeric = view.parameters.find((parameter) => parameter.bounds);
    const example = numeric ? `${numeric.name}<${brief(numeric.bounds[1], 2)}` : "trial>10";
    filter.placeholder = `Filter: ${example}, or words`;
    fill(
      chips,
      [...GROUPS].map((group) => groupChip(group, view)),
      view.brushes.map(brushChip),
    );
    fill(problem, view.problem);
    fill(
      metric,
      view.metrics.map(({ name }) => h("option", { value: name }, name)),
    );
    metric.value = view.metric.name;
    log.checked = view.log;
  }

  const scale = h(
    ".buttons",
    h("label.inline", "Metric", metric),
    hasScale && [h("label.inline", log, "Log scale"), h("label.inline", trim, "Hide outliers")],
  );
  return { element: h(".controls", filter, chips, scale, problem), update };
}
