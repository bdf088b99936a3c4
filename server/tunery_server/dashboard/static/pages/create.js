import { call, drive } from "../api.js";
import { fill, h } from "../dom.js";
import { studyPath } from "../format.js";
import { toast } from "../widgets.js";

const EXAMPLE = `name: parabola
objective: {metric: loss, goal: minimize}
parameters:
  x: {type: float, min: -10, max: 10}
budget: {max_trials: 20, parallel: 2}
run:
  command: [awk, -v, "x={{ x }}", 'BEGIN { print "loss=" (x - 2) ^ 2 }']
`;

export function createPage(root) {
  const attributes = {
    "aria-label": "Study file",
    rows: 22,
    spellcheck: "false",
    required: true,
    placeholder: EXAMPLE,
  };
  const text = h("textarea", attributes);
  const problem = h("p.problem", { role: "alert" });

  function selectLine(number) {
    const lines = text.value.split("\n");
    const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
    text.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  }

  async function onsubmit(event) {
    event.preventDefault();
    try {
      const { study, created, warnings } = await call("CreateStudy", { spec: text.value });
      if (created) await drive(study.name);
      else toast("This study exists already.");
      for (const warning of warnings) toast(warning, "warning");
      location.hash = studyPath(study.name);
    } catch (error) {
      fill(problem, error.message);
      text.focus();
      const line = /^line (\d+)\b/.exec(error.message);
      if (line) selectLine(Number(line[1]));
    }
  }

  const example = h("button", { type: "button", onclick: () => (text.value = EXAMPLE) }, "Use the example");
  text.addEventListener("input", () => (example.hidden = text.value !== ""));
  const help = [
    "Paste a study file, in YAML or JSON. No code travels with it: give ",
    [
      h("code", "run.directory"),
      " as an absolute path on the manager's machine, or use ",
      h("code", "tunery run"),
      ".",
    ],
  ];
  root.append(
    h(".heading", h("h1", "New study")),
    h(
      "form.card.create",
      { onsubmit },
      h("p.muted", help),
      text,
      problem,
      h(".buttons", example, h("button.primary", "Create study")),
    ),
  );
  text.focus();
}
