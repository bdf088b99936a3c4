// What a user can do to a study.

import { change, mayChange, send } from "../api.js";
import { h } from "../dom.js";
import { plural, studyPath } from "../format.js";
import { action, dialog, save, toast } from "../widgets.js";
import { editBudget } from "./budget.js";
import { compareWith } from "./compare-with.js";
import { changeStudy, obstacleTo } from "./outcomes.js";

export async function retry(feed, which) {
  const { trials, study } = await changeStudy(feed, "RetryTrial", which, { runs: true });
  const [some, obstacle] = [plural(trials.length, "trial"), obstacleTo(study)];
  if (!trials.length) toast("Nothing runs again: no failed trial lies within the search space.", "warning");
  else if (obstacle) toast(`${some} will not run again until ${obstacle}.`, "warning");
  else toast(`Queued ${some} again.`);
}

export async function stopTrial(feed, number, study_uid) {
  const { trial } = await change("StopTrial", { study: feed.name, study_uid, trial: number });
  toast(`Trial ${number} is ${trial.state}.`);
}

function confirmStop(feed) {
  const help = h("p", "Its running trials stop, and keep their values so far. If you resume it, they run again.");
  dialog("Stop this study?", h("button.primary", "Stop study"), () => changeStudy(feed, "StopStudy"), help);
}

function confirmDelete(feed) {
  const { name, counts } = feed.study;
  async function submit() {
    if (feed.error) throw feed.error;
    const { unfinished, warnings } = await change("DeleteStudy", { study: name });
    toast(`Deleted ${name}.${unfinished ? " Its jobs and outputs go once a manager with its workers runs." : ""}`);
    for (const warning of warnings) toast(warning, "warning");
    if (!closed.aborted) location.replace("#/");
  }
  const what = [h("strong", name), ` and its ${plural(counts.total, "trial")}, with their logs and output folders`];
  const help = h("p", "This removes ", what, ", and ends its jobs. It cannot be undone.");
  const closed = dialog("Delete this study?", h("button.danger", "Delete study"), submit, help);
}

async function download(feed) {
  const response = await send("GET", `trials.csv?${new URLSearchParams({ study: feed.name })}`);
  save(await response.blob(), `${feed.name}.csv`);
}

export function studyButtons(feed) {
  const { state, counts } = feed.study;
  const reading = [action("Compare with…", () => void compareWith(feed)), action("Download CSV", () => download(feed))];
  if (!mayChange(feed.study)) return reading;
  const toggle =
    state === "active"
      ? action("Pause", () => changeStudy(feed, "PauseStudy"))
      : ["paused", "stopped"].includes(state) &&
        action("Resume", () => changeStudy(feed, "ResumeStudy", {}, { runs: true }), "primary");
  if (toggle) toggle.dataset.key = "toggle";
  return [
    toggle,
    ["active", "paused"].includes(state) && action("Stop…", () => confirmStop(feed)),
    counts.failed > 0 && action("Retry failed", () => retry(feed, { failed: true })),
    action("Budget…", () => editBudget(feed)),
    h("a.button", { href: `${studyPath(feed.name)}/edit` }, "Edit"),
    ...reading,
    action("Delete…", () => confirmDelete(feed)),
  ];
}
