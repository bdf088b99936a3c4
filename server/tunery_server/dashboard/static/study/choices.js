// What the user has chosen on a study's page. The address holds it, and links within the study carry it along.

import { numberIn, studyPath, trialPath } from "../format.js";
import { orderFromQuery, orderToQuery } from "../table.js";
import { queryOf, readQuery, updateQuery } from "../url-state.js";
import { GROUPS } from "./groups.js";

export const TABS = {
  "": "Overview",
  summary: "Summary",
  slices: "Slices",
  timeline: "Timeline",
  trials: "Trials",
  spec: "Study file",
};
const NEWEST_FIRST = { key: "number", sign: -1 };

export const knownTab = (tab) => (Object.hasOwn(TABS, tab) ? tab : "");

/** `parameters.lr:0.001:0.01`, as an entry of `brushes`. */
function brushIn(text) {
  const [, key, ...ends] = /^(.+):([^:]+):([^:]+)$/s.exec(text) ?? [];
  const range = ends.map(numberIn);
  return key && range.every(Number.isFinite) ? [[key, range]] : [];
}

/** A yes or no that the user has given. Undefined where the page is to decide. */
const flagIn = (text) => (text === "1" ? true : text === "0" ? false : undefined);

const flagText = (flag) => flag !== undefined && String(Number(flag));

/** What makes no sense is ignored. */
export function readChoices() {
  const query = readQuery();
  return {
    text: query.get("filter") ?? "",
    groups: new Set(query.getAll("show").filter((name) => GROUPS.has(name))),
    brushes: new Map(query.getAll("range").flatMap(brushIn)),
    metric: query.get("metric"),
    against: query.get("against"),
    log: flagIn(query.get("log")),
    trim: query.get("outliers") === "hide",
    order: orderFromQuery(query, NEWEST_FIRST),
  };
}

const valuesOf = ({ text, groups, brushes, metric, against, log, trim, order }) => ({
  filter: text,
  show: [...groups],
  range: [...brushes].map(([key, range]) => [key, ...range].join(":")),
  metric,
  against,
  log: flagText(log),
  outliers: trim && "hide",
  ...orderToQuery(order, NEWEST_FIRST),
});

export const saveChoices = (choices) => updateQuery(valuesOf(choices));

/** The study's tab that shows, or from which the trial that shows was opened. */
export function currentTab() {
  const [, , , tab, number] = location.hash.split("?")[0].split("/");
  return knownTab(number ? readQuery().get("from") : tab);
}

export const tabLink = (study, tab) => studyPath(study) + (tab && `/${tab}`) + queryOf(valuesOf(readChoices()));

export const trialLink = (study, number) =>
  trialPath(study, number) + queryOf({ ...valuesOf(readChoices()), from: currentTab() });
