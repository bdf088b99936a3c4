import { list, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { plural, studyPath } from "../format.js";
import { orderFromQuery, orderToQuery, table } from "../table.js";
import { readQuery, writeQuery } from "../url-state.js";
import { empty, meter, ownerText, pill } from "../widgets.js";

const usage = (used, all) => h(".inline", meter(Math.min(used / all, 1)), `${used} / ${all}`);

function useLine({ study, owner, spec_owner, runs, gpus }) {
  const link = study ? h("a", { href: studyPath(study) }, study) : "a deleted study";
  const held = [plural(runs, "run"), gpus > 0 && plural(gpus, "GPU")].filter(Boolean).join(", ");
  return h("div", h("strong", ownerText(owner, spec_owner)), " · ", link, h("span.muted", ` · ${held}`));
}

const COLUMNS = [
  { title: "Worker", value: (w) => w.name, cell: (w) => h("strong", w.name) },
  { title: "Kind", value: (w) => w.kind },
  { title: "Health", value: (w) => w.health, cell: (w) => pill(w.health) },
  { title: "Runs", value: (w) => w.used, cell: (w) => (w.slots ? usage(w.used, w.slots) : w.used) },
  { title: "GPUs", value: (w) => w.gpus_used, cell: (w) => w.gpus > 0 && usage(w.gpus_used, w.gpus) },
  { title: "Held by", kind: "uses", cell: (w) => w.uses.map(useLine) },
  {
    title: "Error",
    kind: "prose",
    cell: (w) => (w.error ? h("span.problem", w.error) : w.last_error && `earlier: ${w.last_error}`),
  },
];

export function workersPage(root, signal) {
  const rows = table("Workers", orderFromQuery(readQuery()), (order) => writeQuery(orderToQuery(order)));
  const notice = h("div", empty("Asking the workers…"));
  root.append(h(".heading", h("h1", "Workers")), h("section.card.workers", rows.element, notice));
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
