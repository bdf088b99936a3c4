// How much each parameter matters, as the manager estimates it from the whole study.

import { fitted } from "../answers/fitted.js";
import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { meter } from "../widgets.js";
import { shortLabels } from "./labels.js";
import { panel } from "./panel.js";

const MOST_LETTERS = 24;

export function importance(signal) {
  const bars = h("ol.bars", { tabindex: 0, "aria-label": "Importance by parameter" });
  const fit = h("p.fit");
  const estimate = fitted(
    "GetImportance",
    signal,
    (reply) => reply.r_squared !== null,
    () => made.update(),
  );
  const made = panel("Importance", h(".importance", bars, fit), signal, async (view) => {
    const reply = await estimate(view, { metric: view.metric.name });
    const shares = Object.entries(reply.importance).sort(([, a], [, b]) => b - a);
    const names = shares.map(([name]) => name);
    const labels = shortLabels(names, MOST_LETTERS);
    const row = ([name, share], index) =>
      h("li", h("span", { title: name }, labels[index]), meter(share), h("b", `${Math.round(100 * share)}%`));
    fill(bars, shares.map(row));
    if (!shares.length) return { nothing: ["No estimate", reply.message] };
    fill(fit, `The model predicts held-out trials with R² ${reply.r_squared.toFixed(2)}, where 1 is perfect.`);
    return { caption: `from ${plural(reply.trials, "trial")}` };
  });
  made.element.classList.add("narrow");
  return made;
}
