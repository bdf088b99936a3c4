// How much each parameter matters, as the manager estimates it from the whole study.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { meter } from "../widgets.js";
import { panel } from "./panel.js";

/** The estimate fits a model, so a busy study asks no more often than this. */
const SHORTEST_GAP = 10000;

export function importance(signal) {
  const bars = h("ol.bars", { tabindex: 0, "aria-label": "Importance by parameter" });
  let last = {};
  let timer;

  async function estimate({ study, metric, endings }) {
    const basis = `${study.revision} ${endings}`;
    const wait = last.time + (last.reply?.message || study.state !== "active" ? 0 : SHORTEST_GAP) - performance.now();
    if (last.metric !== metric.name || (last.basis !== basis && wait <= 0)) {
      const reply = await call("GetImportance", { study: study.name, metric: metric.name }, signal);
      last = { metric: metric.name, basis, reply, time: performance.now() };
    } else if (last.basis !== basis) {
      clearTimeout(timer);
      timer = setTimeout(() => made.update(), wait);
    }
    return last.reply;
  }

  const made = panel("Importance", bars, signal, async (view) => {
    const reply = await estimate(view);
    const shares = Object.entries(reply.importance).sort(([, a], [, b]) => b - a);
    if (!shares.length) return { nothing: ["No estimate", reply.message] };
    const row = ([name, share]) =>
      h("li", h("span", { title: name }, name), meter(share), h("b", `${Math.round(100 * share)}%`));
    fill(bars, shares.map(row));
    return { caption: `from ${plural(reply.trials, "trial")}` };
  });
  made.element.classList.add("narrow");
  return made;
}
