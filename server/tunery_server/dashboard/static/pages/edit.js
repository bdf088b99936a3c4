// A study's file, to mend or to extend.

import { mayChange, read } from "../api.js";
import { fill, h } from "../dom.js";
import { draft, editor, showLine } from "../editor.js";
import { studyPath } from "../format.js";
import { failure } from "../study/notices.js";
import { changeStudy, reportChanges } from "../study/outcomes.js";
import { action, empty, form, toast } from "../widgets.js";

const HELP = "The trials are kept. If the command, the metrics or the code change, the failed trials run again.";

/** The lines that only one of the texts has. */
function changedLines(before, after) {
  const only = (text, other, sign) => {
    const others = new Set(other.split("\n"));
    return text.split("\n").flatMap((line) => (others.has(line) ? [] : [`${sign} ${line}`]));
  };
  return [...only(before, after, "−"), ...only(after, before, "+")].join("\n");
}

async function layOut(root, signal, feed) {
  const path = `study-file?${new URLSearchParams({ study: feed.name })}`;
  const readFile = async () => JSON.parse(await read(path, signal));
  const kept = draft("edit", feed.study.uid);
  // `base` is the file that the user began from: its text, and its revision.
  let { base, edited } = kept.read() ?? { base: await readFile() };
  signal.throwIfAborted();
  const keep = () => (text.value === base.text ? kept.discard() : kept.write({ base, edited: text.value }));
  const text = editor({ oninput: keep });
  const theirs = h("pre.code", { hidden: true, "aria-label": "Their changes" });

  async function explainConflict() {
    const latest = await readFile();
    fill(theirs, changedLines(base.text, latest.text) || "The study's code has changed.");
    theirs.hidden = false;
    base = latest;
    keep();
    return new Error("Someone else has made the changes above. Add them to your text, or save again to undo them.");
  }

  async function submit() {
    const request = { spec: text.value, revision: base.revision };
    const reply = await changeStudy(feed, "UpdateStudy", request, { runs: true }).catch(async (error) => {
      showLine(text, error);
      throw error.code === "ABORTED" ? await explainConflict() : error;
    });
    kept.discard();
    if (!reply.changes.length) toast("Nothing has changed.");
    reportChanges(reply);
    if (!signal.aborted) location.hash = studyPath(feed.name);
  }

  function discard() {
    kept.discard();
    location.hash = studyPath(feed.name);
  }

  const buttons = [action("Discard", discard), h("button.primary", "Save")];
  const title = h("h1", h("a", { href: studyPath(feed.name) }, feed.name), " / Edit");
  root.replaceChildren(h(".heading", title), form(".card.editor", submit, [h("p.muted", HELP), text, theirs], buttons));
  text.value = edited ?? base.text;
  text.setSelectionRange(0, 0);
  text.focus();
}

export function editPage(root, signal, feed) {
  let hasBegun = false;
  root.append(empty("Loading…"));
  feed.listen(() => {
    // Once there is a text it stays, even if the study goes. Save then says so.
    if (hasBegun || !(feed.error || feed.study)) return;
    hasBegun = true;
    if (feed.error) return root.replaceChildren(failure(feed.error));
    if (mayChange(feed.study))
      return layOut(root, signal, feed).catch((error) => signal.aborted || root.replaceChildren(failure(error)));
    const why = `Only its owner, ${feed.study.owner}, or an admin can.`;
    root.replaceChildren(h("section.card", empty("You cannot edit this study", why)));
  }, signal);
}
