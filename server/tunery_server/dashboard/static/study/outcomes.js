// Changes a study, and tells the user what came of it.

import { change, drive } from "../api.js";
import { toast } from "../widgets.js";

/** A change that `runs` trials also has an embedded manager run them. */
export async function changeStudy(feed, method, request = {}, { runs = false } = {}) {
  // The name may belong to another study by now.
  if (feed.error) throw feed.error;
  const reply = await change(method, { study: feed.name, ...request });
  feed.take(reply.study);
  if (runs) await drive(feed.name);
  return reply;
}

/** What has to happen before a waiting trial runs, or "" if it runs as soon as there is room. */
export function obstacleTo({ state, message, spec }) {
  const limit = /^(?:finishing: )?reached (?:the default )?(max_failed|max_cost)/.exec(message)?.[1];
  if (state === "paused" || state === "stopped") return "the study is resumed";
  if (limit) return `${limit} is raised`;
  if (state !== "active") return "the study's limit is lifted";
  return spec.run ? "" : "a client asks for a trial";
}

export function reportChanges({ study, changes, warnings }) {
  const obstacle = changes.length > 0 && study.counts.pending > 0 && study.spec.run && obstacleTo(study);
  const lines = obstacle ? [...changes, `No trial starts until ${obstacle}.`] : changes;
  if (lines.length) toast(lines.join("\n"), "changes");
  for (const warning of warnings) toast(warning, "warning");
}
