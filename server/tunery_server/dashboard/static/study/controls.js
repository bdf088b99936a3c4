// The filter, the states, the brushed ranges and the metric, which the plots and the table all follow.

import { fill, h } from "../dom.js";
import { brief, count } from "../format.js";
import { TRIAL_STATES } from "../widgets.js";

function rangeText({ name, labels }, [low, high]) {
  if (labels) return `${name}: ${labels.filter((_, index) => index >= low && index <= high).join(", ") || "none"}`;
  return `${name}: ${brief(low, 3)} to ${brief(high, 3)}`;
}

export function controls(choices, changed, signal) {
  const choose = (change) => () => {
    change();
    choices.order.page = 0;
    changed();
  };
  const filter = h("input", {
    type: "search",
    "aria-label": "Filter trials",
    spellcheck: "false",
    value: choices.text,
    oninput: choose(() => (choices.text = filter.value)),
  });
  const pickMetric = choose(() => Object.assign(choices, { metric: metric.value, log: undefined }));
  const metric = h("select", { "aria-label": "Metric", onchange: pickMetric });
  const log = h("input", { type: "checkbox", onchange: choose(() => (choices.log = log.checked)) });
  const trim = h("input", {
    type: "checkbox",
    checked: choices.trim,
    onchange: choose(() => (choices.trim = trim.checked)),
  });
  const [chips, problem] = [h(".chips"), h("span.problem", { role: "status" })];

  function focusFilter(event) {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    filter.focus();
  }
  addEventListener("keydown", focusFilter, { signal });

  function stateChip(state, number) {
    const onclick = choose(() => choices.states.delete(state) || choices.states.add(state));
    const attributes = { "data-state": state, "data-key": state, "aria-pressed": String(choices.states.has(state)) };
    return h("button.chip", { ...attributes, onclick }, `${count(number)} ${state}`);
  }

  function brushChip([dimension, range]) {
    const onclick = choose(() => choices.brushes.delete(dimension.key));
    return h("button.chip.brush", { title: "Remove this range", onclick }, `${rangeText(dimension, range)} ×`);
  }

  function update(view) {
    const { counts } = view.study;
    const states = TRIAL_STATES.filter((state) => counts[state] || choices.states.has(state));
    const numeric = view.parameters.find((parameter) => parameter.bounds);
    const example = numeric ? `${numeric.name}<${brief(numeric.bounds[1], 2)}` : "number>10";
    filter.placeholder = `Filter: ${example}, or words`;
    fill(
      chips,
      states.map((state) => stateChip(state, counts[state])),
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
    h("label.inline", log, "Log scale"),
    h("label.inline", trim, "Hide outliers"),
  );
  return { element: h(".controls", filter, chips, problem, scale), update };
}
