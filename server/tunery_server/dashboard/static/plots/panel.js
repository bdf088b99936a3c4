// A card that holds a plot, and decides when that is drawn.

import { fill, h, released } from "../dom.js";
import { readQuery, updateQuery } from "../url-state.js";
import { card, empty } from "../widgets.js";

/**
 * Calls `draw(view)` for the latest view, but only while the element is on screen, and never so often that it takes
 * more than a fifth of the time, or while the user presses on it. A view that the user has `asked` for does not
 * rest first.
 */
export function lazily(element, signal, draw) {
  let latest;
  let [stale, visible, busy, asked] = [false, false, false, false];
  let resting = null;

  async function step() {
    if (busy || !stale || !visible || (resting && !asked) || signal.aborted) return;
    clearTimeout(resting);
    [busy, stale, asked] = [true, false, false];
    // The browser gets its turn first, so the table never waits for a plot.
    await new Promise((wake) => requestAnimationFrame(() => setTimeout(wake)));
    await released(element);
    const start = performance.now();
    try {
      if (!signal.aborted) await draw(latest);
    } finally {
      busy = false;
      const rest = Math.min(4 * (performance.now() - start), 1500);
      resting = setTimeout(() => {
        resting = null;
        step();
      }, rest);
      step();
    }
  }

  function update(view = latest) {
    asked ||= view === latest || view.asked;
    latest = view;
    stale = view !== undefined;
    step();
  }

  let width;
  const resizing = new ResizeObserver(([{ contentRect }]) => {
    if (width && width !== contentRect.width) update();
    width = contentRect.width;
  });
  const showing = new IntersectionObserver(
    (entries) => {
      visible = entries.at(-1).isIntersecting;
      step();
    },
    { rootMargin: "200px" },
  );
  for (const observer of [resizing, showing]) {
    observer.observe(element);
    signal.addEventListener("abort", () => observer.disconnect());
  }
  addEventListener("theme", () => update(), { signal });
  return update;
}

/** `draw(view)` fills the body. It may return {caption}, or {nothing: [title, help]} to say why there is no plot. */
export function panel(title, body, signal, draw, tools) {
  const [caption, notice] = [h("span.caption"), h(".instead")];
  const enlarged = () => readQuery().getAll("enlarge");
  function widen() {
    const isEnlarged = element.classList.toggle("enlarged");
    wider.ariaPressed = String(isEnlarged);
    updateQuery({ enlarge: [...enlarged().filter((other) => other !== title), isEnlarged && title] });
    update();
  }
  const wider = h("button.quiet.enlarge", { "aria-label": `Enlarge ${title}`, title: "Enlarge", onclick: widen }, "⤢");
  const element = card(title, [caption, tools, wider], h(".stage", body, notice));
  element.classList.add("panel");
  element.ariaLabel = title;
  wider.ariaPressed = String(element.classList.toggle("enlarged", enlarged().includes(title)));
  const update = lazily(element, signal, async (view) => {
    let outcome;
    try {
      outcome = await draw(view);
    } catch (error) {
      outcome = { nothing: ["This cannot be drawn", error.message] };
    }
    fill(caption, outcome?.caption);
    caption.title = caption.textContent;
    fill(notice, outcome?.nothing && empty(...outcome.nothing));
    body.classList.toggle("unseen", Boolean(outcome?.nothing));
  });
  return { element, update };
}

export const noValues = ({ metric, trials }) => ({
  nothing: trials.length
    ? ["No values yet", `None of these trials has a finite ${metric.name}.`]
    : ["No trial matches"],
});
