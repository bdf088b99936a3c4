import { list, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { table } from "../table.js";
import { empty, meter, pill } from "../widgets.js";

const usage = (used, all) => h(".inline", meter(Math.min(used / all, 1)), `${used} / ${all}`);

const COLUMNS = [
  { title: "Worker", value: (w) => w.name, cell: (w) => h("strong", w.name) },
  { title: "Kind", value: (w) => w.kind },
  { title: "Health", value: (w) => w.health, cell: (w) => pill(w.health) },
  { title: "Runs", value: (w) => w.used, cell: (w) => (w.slots ? usage(w.used, w.slots) : w.used) },
  { title: "GPUs", value: (w) => w.gpus_used, cell: (w) => w.gpus > 0 && usage(w.gpus_used, w.gpus) },
  {
    title: "Error",
    kind: "prose",
    cell: (w) => (w.error ? h("span.problem", w.error) : w.last_error && `earlier: ${w.last_error}`),
  },
];

export function workersPage(root, signal) {
  const rows = table("Workers");
  const notice = h("div", empty("Asking the workers…"));
  root.append(h(".heading", h("h1", "Workers")), h("section.card", rows.element, notice));
  async function load() {
    const workers = await list("ListWorkers", {}, "workers", signal);
    rows.update(COLUMNS, workers);
    fill(
      notice,
      !workers.length && empty("This manager has no workers", "Name some in its ", h("code", "config.yaml"), "."),
    );
  }
  poll(2000, signal, load, (error) => fill(notice, empty("The workers cannot be listed", error.message)));
}
