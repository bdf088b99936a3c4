import { summaryPanel } from "../answers/summary.js";
import { caller } from "../api.js";
import { fill, h } from "../dom.js";
import { curves } from "../plots/curves.js";
import { history } from "../plots/history.js";
import { importance } from "../plots/importance.js";
import { parallel } from "../plots/parallel.js";
import { pareto } from "../plots/pareto.js";
import { slices } from "../plots/slices.js";
import { timeline } from "../plots/timeline.js";
import { studyButtons } from "../study/actions.js";
import { TABS, knownTab, readChoices, saveChoices, tabLink } from "../study/choices.js";
import { controls } from "../study/controls.js";
import { driverNotice, failure, rankingNotices } from "../study/notices.js";
import { select } from "../study/selection.js";
import { tiles } from "../study/summary.js";
import { trialTable } from "../study/trials.js";
import { copyable, empty, jobLink, pill } from "../widgets.js";

/** The tabs that are about the whole study, and have no filter and no table. */
const UNFILTERED = ["summary", "spec"];
const lastTabs = new WeakMap();

function specView() {
  const text = h("pre.code", { tabindex: 0 });
  const update = ({ study }) => fill(text, JSON.stringify(study.spec, null, 2));
  return { element: copyable("Study file, with its defaults filled in", text), update };
}

function panelsOf(tab, { spec }, signal, choices, choose) {
  if (tab === "summary") return [summaryPanel(signal)];
  if (tab === "slices") return [slices(signal)];
  if (tab === "timeline") return [timeline(signal)];
  if (tab === "spec") return [specView()];
  if (tab === "trials") return [];
  const first = spec.objectives.length > 1 ? [pareto(signal, choices, choose)] : [];
  return [...first, history(signal), curves(signal), importance(signal), parallel(signal, choices, choose)];
}

function layOut(root, signal, feed, tab) {
  const [title, buttons, about, notice, summary] = [h(".title"), h(".buttons"), h("p.about"), h("div"), h(".tiles")];
  const tabs = h("nav.tabs", { "aria-label": "Study" });
  const link = ([key, text]) => h("a", { href: tabLink(feed.name, key), "aria-current": key === tab && "page" }, text);
  const choices = readChoices();
  const isFiltered = !UNFILTERED.includes(tab);

  function choose(change) {
    change();
    saveChoices(choices);
    update({ asked: true });
  }

  /** No plot follows the table's order, but every link carries it. */
  function reordered() {
    saveChoices(choices);
    update({ reordered: true });
  }

  const bar = controls(choices, choose, signal, { hasScale: tab === "" || tab === "slices" });
  const trials = trialTable(choices.order, reordered);
  const panels = panelsOf(tab, feed.study, signal, choices, choose);
  const plots = h(
    ".panels",
    panels.map((panel) => panel.element),
  );
  fill(tabs, Object.entries(TABS).map(link));
  root.replaceChildren(h(".heading", title, buttons), about, notice, summary, tabs, bar.element, plots, trials.element);
  bar.element.hidden = trials.element.hidden = !isFiltered;
  // Someone who changed tabs by keyboard carries on from there.
  if ((lastTabs.get(feed) ?? tab) !== tab) tabs.querySelector("[aria-current]").focus({ preventScroll: true });
  lastTabs.set(feed, tab);
  let drawn = null;
  let view;

  function update({ asked = false, reordered = false } = {}) {
    const { study, version, loaded } = feed;
    fill(title, h("h1", study.name), pill(study.state), h("span.muted", study.message));
    fill(buttons, studyButtons(feed));
    const owned = study.owner !== caller.name && `owned by ${study.owner}`;
    const words = [study.spec.description, study.spec.owner, owned].filter(Boolean).join(" · ");
    fill(
      about,
      words,
      study.tracker_url && [words && " · ", jobLink(study.tracker_url, `tracked in ${study.spec.track}`)],
    );
    fill(notice, driverNotice(feed), rankingNotices(feed));
    fill(summary, tiles(feed));
    fill(tabs, Object.entries(TABS).map(link));
    const basis = `${version} ${loaded} ${study.state}`;
    const isNew = asked || drawn !== basis;
    drawn = basis;
    if (isNew) view = { ...select(feed, choices), asked };
    if (isNew && isFiltered) bar.update(view);
    // A running trial's duration grows even while nothing is heard of it.
    if (isFiltered && (isNew || reordered || study.counts.running)) trials.update(view);
    // Until something is reported, the table and its messages are all there is to see.
    const hasPlots = !isFiltered || view.all.some((trial) => tab === "timeline" || Object.keys(trial.metrics).length);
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
    else if (feed.study) (update ??= layOut(root, signal, feed, knownTab(tab)))();
  }, signal);
}
