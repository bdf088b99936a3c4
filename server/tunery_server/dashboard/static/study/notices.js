// Why a study cannot be shown, does not move, or ranks results that may not compare.

import { drive, mayChange } from "../api.js";
import { h } from "../dom.js";
import { action, empty, toast } from "../widgets.js";

/** A manager takes a moment to claim a study. */
const GRACE = 1500;
const undrivenSince = new WeakMap();

export function failure(error) {
  const title = error.code === "NOT_FOUND" ? "Not found" : "This cannot be shown";
  return h("section.card", empty(title, error.message, h("br"), h("a", { href: "#/" }, "See the studies")));
}

export const rankingNotices = (feed) =>
  feed.warnings.map((text) => h(".notice", h("span", `${text[0].toUpperCase()}${text.slice(1)}.`)));

export function driverNotice(feed) {
  const { needs_driver, driver, spec } = feed.study;
  if (!needs_driver || driver) return void undrivenSince.delete(feed);
  if (!undrivenSince.has(feed)) undrivenSince.set(feed, performance.now());
  if (performance.now() < undrivenSince.get(feed) + GRACE) return;
  async function run() {
    await drive(feed.name);
    toast("Asked this manager to run the study.");
  }
  const workers = spec.run?.workers ? ` It needs one with its workers: ${spec.run.workers.join(", ")}.` : "";
  const text = `No manager is running this study, so no job is started, followed or stopped.${workers}`;
  return h(".notice", h("span", text), mayChange(feed.study) && action("Run it here", run));
}
