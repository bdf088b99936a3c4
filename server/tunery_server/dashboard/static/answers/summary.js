// A study's summary, by topic.

import { fill, h } from "../dom.js";
import { lazily } from "../plots/panel.js";
import { trialLink } from "../study/choices.js";
import { empty } from "../widgets.js";
import { fitted } from "./fitted.js";
import { commandLine, statement } from "./statements.js";

const TOPICS = {
  winner: "The winner",
  gain: "Against your defaults",
  ranges: "Ranges",
  importance: "What matters",
  more_trials: "More trials",
  cost: "Cost",
  failures: "Failures",
  caveat: "Caveats",
};

function topics({ study, best, statements }) {
  const toSend = `${commandLine("summary", study.name, "--format", "html")} > summary.html`;
  const rows = [...Map.groupBy(statements, ({ topic }) => topic)].map(([topic, said]) => {
    const link = topic === "winner" && best && h("a", { href: trialLink(study.name, best.number) }, "Open the trial");
    return [h("dt", TOPICS[topic] ?? topic), h("dd", said.map(statement), link)];
  });
  return [rows, h("dt", "To send it"), h("dd", h("pre", toSend))];
}

export function summaryPanel(signal) {
  const [list, notice] = [h("dl.answers"), h("div", empty("Reading the results…"))];
  const element = h("section.card", { "aria-label": "Summary" }, list, notice);
  const summary = fitted(
    "GetSummary",
    signal,
    (reply) => reply.summary.r_squared !== null,
    () => update(),
  );
  const update = lazily(element, signal, async (view) => {
    try {
      fill(list, topics(await summary(view)));
      fill(notice);
    } catch (error) {
      fill(notice, empty("There is no summary", error.message));
    }
  });
  return { element, update };
}
