// The card that shows a trial under the pointer.

import { fill, h } from "../dom.js";
import { brief, clip } from "../format.js";
import { estimateOf, isNoisy, withError } from "../study/estimates.js";
import { facts, pill } from "../widgets.js";

const MOST_ROWS = 14;
const GAP = 14;
const tooltip = document.getElementById("tooltip");

export const hideTooltip = () => (tooltip.hidden = true);

export function showTooltip(trial, { metrics, metric, estimates = [] }, { clientX, clientY }, point) {
  const shown = metrics.filter((each) => each.objective || each === metric).map((each) => [each.name, each.raw(trial)]);
  for (const each of isNoisy(trial) ? estimates : [])
    shown.push([each.name, withError(estimateOf(trial, each.metric) ?? {})]);
  if (trial.repeat_of) shown.push(["repeat of", trial.repeat_of]);
  const rows = (pairs) =>
    facts(pairs.slice(0, MOST_ROWS).map(([name, value]) => [clip(name, 60), clip(brief(value), 120)]));
  const heading = h(".inline", h("strong", `Trial ${trial.number}`), pill(trial.state));
  fill(
    tooltip,
    heading,
    rows(point ?? shown),
    rows(Object.entries(trial.parameters)),
    trial.violation && h("p", clip(trial.violation, 160)),
    trial.message && h("p", clip(trial.message, 160)),
  );
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${clientX + GAP + width < innerWidth ? clientX + GAP : Math.max(clientX - GAP - width, 0)}px`;
  tooltip.style.top = `${Math.max(Math.min(clientY + GAP, innerHeight - height - GAP), 0)}px`;
}
