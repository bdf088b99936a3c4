// Picks the studies to compare with one.

import { list } from "../api.js";
import { fill, h } from "../dom.js";
import { dialog, empty, pill } from "../widgets.js";

export const comparePath = (names) => `#/compare/${names.map(encodeURIComponent).join("/")}`;

const objectivesOf = ({ spec }) => spec.objectives.map(({ metric }) => metric).join(", ");

export async function compareWith({ study: own }) {
  const search = h("input", { type: "search", placeholder: "Find a study", "aria-label": "Find a study", oninput });
  const box = h(".choices", empty("Loading…"));
  let choices = [];

  function oninput() {
    const wanted = search.value.trim().toLowerCase();
    for (const { label, input } of choices)
      label.hidden = !input.checked && !input.value.toLowerCase().includes(wanted);
  }

  function choice(study) {
    const input = h("input", { type: "checkbox", value: study.name });
    const about = [h("span.muted", objectivesOf(study)), pill(study.state)];
    return { input, label: h("label", input, h("strong", study.name), about) };
  }

  function submit() {
    const names = choices.filter(({ input }) => input.checked).map(({ input }) => input.value);
    if (!names.length) throw new Error("Tick at least one study.");
    location.hash = comparePath([own.name, ...names]);
  }

  const closed = dialog("Compare with", h("button.primary", "Compare"), submit, search, box);
  const studies = await list("ListStudies", {}, "studies", closed).catch((error) => {
    if (!closed.aborted) fill(box, empty("The studies cannot be listed", error.message));
  });
  if (!studies) return;
  // The likeliest first: those with the same objectives, and of these the newest.
  const isAlike = (study) => objectivesOf(study) === objectivesOf(own);
  const others = studies.filter(({ uid }) => uid !== own.uid).reverse();
  choices = others.sort((a, b) => isAlike(b) - isAlike(a)).map(choice);
  fill(box, choices.length ? choices.map(({ label }) => label) : empty("There is no other study"));
  oninput();
}
