// The box in which a study file is written, and the drafts that outlast it.

import { caller } from "./api.js";
import { h } from "./dom.js";

/** Kept for the tab and the person, through Back, a reload and a new sign-in. */
export function draft(...names) {
  const key = JSON.stringify(["draft", caller.name, ...names]);
  return {
    read: () => JSON.parse(sessionStorage.getItem(key)),
    write: (value) => sessionStorage.setItem(key, JSON.stringify(value)),
    discard: () => sessionStorage.removeItem(key),
  };
}

export const editor = (attributes) =>
  h("textarea", { "aria-label": "Study file", spellcheck: "false", required: true, ...attributes });

/** Selects the line that the manager's error names, if it names one. */
export function showLine(text, error) {
  text.focus();
  const number = /^line (\d+)\b/.exec(error.message)?.[1];
  if (!number) return;
  const lines = text.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  text.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  text.scrollTop = (number - 3) * parseFloat(getComputedStyle(text).lineHeight);
}
