import { change, drive, mayCreate } from "../api.js";
import { h } from "../dom.js";
import { draft, editor, showLine } from "../editor.js";
import { studyPath } from "../format.js";
import { reportChanges } from "../study/outcomes.js";
import { empty, form, toast } from "../widgets.js";

const EXAMPLE = `name: parabola
objective: {metric: loss, goal: minimize}
parameters:
  x: {type: float, min: -10, max: 10}
budget: {max_trials: 20, parallel: 2}
run:
  command: [awk, -v, "x={{ x }}", 'BEGIN { print "loss=" (x - 2) ^ 2 }']
`;

export function createPage(root, signal) {
  root.append(h(".heading", h("h1", "New study")));
  if (!mayCreate()) {
    root.append(h("section.card", empty("A viewer cannot create studies", "Ask an admin for a user's token.")));
    return;
  }
  const kept = draft("new");
  const text = editor({ placeholder: EXAMPLE, oninput });
  const example = h("button", { type: "button", onclick: () => setText(EXAMPLE) }, "Use the example");
  const [create, update] = [h("button.primary", "Create study"), h("button", "Update that study")];

  function oninput() {
    example.hidden = text.value !== "";
    update.hidden = true;
    kept.write(text.value);
  }

  function setText(value) {
    text.value = value;
    oninput();
  }

  // The text stays also once the study exists, since a typo in its command shows only when a trial fails.
  async function submit({ submitter }) {
    const isUpdate = submitter === update;
    const reply = await change(isUpdate ? "ApplyStudy" : "CreateStudy", { spec: text.value }).catch((error) => {
      update.hidden = error.code !== "ALREADY_EXISTS";
      showLine(text, error);
      throw error;
    });
    if (reply.created || isUpdate) await drive(reply.study.name);
    else toast("This study exists already.");
    reportChanges({ changes: [], ...reply });
    if (!signal.aborted) location.hash = studyPath(reply.study.name);
  }

  const help = h(
    "p.muted",
    "Paste a study file, in YAML or JSON. No code travels with it: give ",
    [h("code", "run.directory"), " as an absolute path on the manager's machine, "],
    ["or use ", h("code", "tunery run"), "."],
  );
  root.append(form(".card.editor", submit, [help, text], [example, update, create]));
  setText(kept.read() ?? "");
  text.focus();
}
