// What a user can do to a study. Whatever asks for more trials also has an embedded manager run them.

import { call, drive, mayChange, send } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { action, dialog, save, toast } from "../widgets.js";

const LIMITS = {
  max_trials: "Most trials",
  parallel: "Trials at once",
  max_duration: "Longest time, such as 90m",
  max_cost: "Most cost",
  max_failed: "Most failed trials",
  patience: "Trials in a row with no gain",
};

async function changeStudy(feed, method, request = {}, { runs = false } = {}) {
  const reply = await call(method, { study: feed.name, ...request });
  if (runs) await drive(feed.name);
  feed.take(reply.study);
  return reply;
}

export async function retry(feed, which) {
  const { trials } = await changeStudy(feed, "RetryTrial", which, { runs: true });
  toast(`Queued ${plural(trials.length, "trial")} again.`);
}

export async function stopTrial(feed, number, study_uid) {
  const { trial } = await call("StopTrial", { study: feed.name, study_uid, trial: number });
  toast(`Trial ${number} is ${trial.state}.`);
}

function editBudget(feed) {
  const { spec, revision } = feed.study;
  const fields = Object.entries(LIMITS).map(([key, label]) => {
    if (key === "max_cost") label += spec.budget?.cost_metric ? `, in ${spec.budget.cost_metric}` : ", such as 200h";
    const input = h("input", { value: spec.budget?.[key] ?? "", placeholder: "not set", autocomplete: "off" });
    return { key, input, label: h("label.field", h("span", label, h("code", key)), input) };
  });
  async function submit() {
    const changed = fields.filter(({ input }) => input.value.trim() !== input.defaultValue);
    if (!changed.length) return;
    const given = changed.map(({ key, input }) => [key, input.value.trim()]).filter(([, text]) => text);
    const budget = Object.fromEntries(given.map(([key, text]) => [key, /^\d+(\.\d+)?$/.test(text) ? Number(text) : text]));
    // It says that a bare `max_cost` is no time, and it changes together with `max_cost`.
    budget.cost_metric = spec.budget?.cost_metric;
    const update_mask = changed.map(({ key }) => `budget.${key}`).join(",");
    const { changes, warnings } = await changeStudy(
      feed,
      "UpdateStudy",
      { spec: { budget }, update_mask, revision },
      { runs: true },
    );
    if (changes.length) toast(changes.join("; "));
    for (const warning of warnings) toast(warning, "warning");
  }
  const help = h("p.muted", "Lifting the limit that ended a study reopens it.");
  dialog(
    "Budget",
    "Save",
    submit,
    help,
    fields.map(({ label }) => label),
  );
  fields[0].input.select();
}

function confirmStop(feed) {
  const help = h("p", "Its running trials are stopped, and keep their values so far. You can resume it later.");
  dialog("Stop this study?", "Stop study", () => changeStudy(feed, "StopStudy"), help);
}

async function download(feed) {
  const response = await send("GET", `trials.csv?${new URLSearchParams({ study: feed.name })}`);
  save(await response.blob(), `${feed.name}.csv`);
}

export function studyButtons(feed) {
  const { state, counts } = feed.study;
  const downloading = action("Download CSV", () => download(feed));
  if (!mayChange(feed.study)) return [downloading];
  const toggle =
    state === "active"
      ? action("Pause", () => changeStudy(feed, "PauseStudy"))
      : ["paused", "stopped"].includes(state) &&
        action("Resume", () => changeStudy(feed, "ResumeStudy", {}, { runs: true }), "primary");
  if (toggle) toggle.dataset.key = "toggle";
  return [
    toggle,
    ["active", "paused"].includes(state) && action("Stop…", () => confirmStop(feed)),
    action("Budget…", () => editBudget(feed)),
    counts.failed > 0 && action("Retry failed", () => retry(feed, { failed: true })),
    downloading,
  ];
}
