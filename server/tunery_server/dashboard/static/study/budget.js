// The dialog that changes a study's limits.

import { h } from "../dom.js";
import { dialog } from "../widgets.js";
import { changeStudy, reportChanges } from "./outcomes.js";

const LIMITS = {
  max_trials: "Most trials",
  parallel: "Trials at once",
  max_duration: "Longest time, such as 90m",
  max_cost: "Most cost",
  max_failed: "Most failed trials",
  patience: "Trials in a row with no gain",
};

const costUnit = ({ spec }) => spec.budget?.cost_metric;

const labelOf = (key, unit) => LIMITS[key] + (key !== "max_cost" ? "" : unit ? `, in ${unit}` : ", such as 200h");

/** Only the limits that the user changes are sent, so whatever others change meanwhile stays. */
export function editBudget(feed) {
  let unit = costUnit(feed.study);
  const fields = Object.keys(LIMITS).map((key) => ({
    key,
    title: document.createTextNode(labelOf(key, unit)),
    input: h("input", { value: feed.study.spec.budget?.[key] ?? "", placeholder: "not set", autocomplete: "off" }),
  }));

  /** `max_cost` is stored together with its unit, so that must be the one that the user saw. */
  function checkUnit() {
    if (unit === costUnit(feed.study)) return;
    unit = costUnit(feed.study);
    for (const { key, title } of fields) title.data = labelOf(key, unit);
    throw new Error(`Someone else has changed the unit of cost to ${unit ?? "time"}. Check max_cost, and save again.`);
  }

  async function submit() {
    const changed = fields.filter(({ input }) => input.value.trim() !== input.defaultValue);
    if (!changed.length) return;
    const hasCost = changed.some(({ key }) => key === "max_cost");
    if (hasCost) checkUnit();
    const given = changed.map(({ key, input }) => [key, input.value.trim()]).filter(([, text]) => text);
    const values = given.map(([key, text]) => [key, /^\d+(\.\d+)?$/.test(text) ? Number(text) : text]);
    const request = {
      spec: { budget: { ...Object.fromEntries(values), cost_metric: unit } },
      update_mask: changed.map(({ key }) => `budget.${key}`).join(","),
      revision: hasCost ? feed.study.revision : 0,
    };
    const reply = await changeStudy(feed, "UpdateStudy", request, { runs: true }).catch((error) => {
      throw error.code === "ABORTED" ? new Error("Someone else has just changed the study. Save again.") : error;
    });
    reportChanges(reply);
  }

  const help = h("p.muted", "Lifting the limit that ended a study reopens it.");
  const labels = fields.map(({ key, title, input }) => h("label.field", h("span", title, h("code", key)), input));
  dialog("Budget", h("button.primary", "Save"), submit, help, labels);
  fields[0].input.select();
}
