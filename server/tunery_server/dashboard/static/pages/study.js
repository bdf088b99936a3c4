import { summaryPanel } from "../answers/summary.js";
import { caller } from "../api.js";
import { fill, h } from "../dom.js";
import { studyPath } from "../format.js";
import { curves } from "../plots/curves.js";
import { history } from "../plots/history.js";
import { importance } from "../plots/importance.js";
import { parallel } from "../plots/parallel.js";
import { pareto } from "../plots/pareto.js";
import { slices } from "../plots/slices.js";
import { timeline } from "../plots/timeline.js";
import { studyButtons } from "../study/actions.js";
import { controls } from "../study/controls.js";
import { driverNotice, failure, rankingNotices } from "../study/notices.js";
import { select } from "../study/selection.js";
import { tiles } from "../study/summary.js";
import { trialTable } from "../study/trials.js";
import { copyable, empty, jobLink, pill } from "../widgets.js";

const TABS = { "": "Overview", summary: "Summary", slices: "Slices", timeline: "Timeline", trials: "Trials", spec: "Study file" };

function specView() {
  const text = h("pre.code", { tabindex: 0 });
  const update = ({ study }) => fill(text, JSON.stringify(study.spec, null, 2));
  return { element: copyable("Study file, with its defaults filled in", text), update };
}

function panelsOf(tab, feed, signal, changed) {
  if (tab === "summary") return [summaryPanel(signal)];
  if (tab === "slices") return [slices(signal)];
  if (tab === "timeline") return [timeline(signal)];
  if (tab === "spec") return [specView()];
  if (tab === "trials") return [];
  const first = feed.study.spec.objectives.length > 1 ? [pareto(signal)] : [];
  return [
    ...first,
    history(signal),
    curves(signal),
    importance(signal),
    parallel(signal, feed.choices.brushes, changed),
  ];
}

function layOut(root, signal, feed, tab) {
  const [title, buttons, about, notice, summary] = [h(".title"), h(".buttons"), h("p.about"), h("div"), h(".tiles")];
  const link = ([key, text]) =>
    h("a", { href: studyPath(feed.name) + (key && `/${key}`), "aria-current": key === tab && "page" }, text);
  const tabs = h("nav.tabs", { "aria-label": "Study" }, Object.entries(TABS).map(link));
  const changed = () => update({ asked: true });
  const [bar, trials] = [controls(feed.choices, changed, signal), trialTable(feed.choices.order)];
  const panels = panelsOf(tab, feed, signal, changed);
  const plots = h(
    ".panels",
    panels.map((panel) => panel.element),
  );
  root.replaceChildren(h(".heading", title, buttons), about, notice, summary, tabs, bar.element, plots, trials.element);
  bar.element.hidden = trials.element.hidden = tab === "spec";
  // Someone who changed tabs by keyboard carries on from there.
  if (feed.choices.tab !== undefined && feed.choices.tab !== tab)
    tabs.querySelector("[aria-current]").focus({ preventScroll: true });
  feed.choices.tab = tab;
  let drawn = null;
  let view;

  function update({ asked = false } = {}) {
    const { study, version, loaded } = feed;
    fill(title, h("h1", study.name), pill(study.state), h("span.muted", study.message));
    fill(buttons, studyButtons(feed));
    const owned = study.owner !== caller.name && `owned by ${study.owner}`;
    const words = [study.spec.description, study.spec.owner, owned].filter(Boolean).join(" · ");
    fill(about, words, study.tracker_url && [words && " · ", jobLink(study.tracker_url, `tracked in ${study.spec.track}`)]);
    fill(notice, driverNotice(feed), rankingNotices(feed));
    fill(summary, tiles(feed));
    const isNew = asked || drawn !== `${version} ${loaded}`;
    drawn = `${version} ${loaded}`;
    if (isNew) view = { ...select(feed), asked };
    bar.update(view);
    // A running trial's duration grows even while nothing is heard of it.
    if (isNew || study.counts.running) trials.update(view);
    // Until something is reported, the table and its messages are all there is to see.
    const hasPlots =
      tab === "spec" || view.all.some((trial) => tab === "timeline" || Object.keys(trial.metrics).length);
    plots.hidden = !panels.length || !hasPlots;
    if (loaded && (isNew || (tab === "timeline" && study.counts.running)))
      for (const panel of panels) panel.update(view);
  }
  return update;
}

export function studyPage(root, signal, feed, tab) {
  let update;
  root.append(empty("Loading…"));
  feed.listen(() => {
    if (feed.error) root.replaceChildren(failure(feed.error));
    else if (feed.study) (update ??= layOut(root, signal, feed, Object.hasOwn(TABS, tab) ? tab : ""))();
  }, signal);
}
