// The small pieces that every page is made of.

import { fill, h } from "./dom.js";
import { count } from "./format.js";

export const TRIAL_STATES = ["succeeded", "stopped", "infeasible", "failed", "running", "pending"];

export const pill = (state) => h("span.pill", { "data-state": state }, state);

export const empty = (title, ...help) => h(".empty", h("strong", title), help.length > 0 && h("p", help));

export const card = (title, tools, ...body) => h("section.card", h("header", h("h2", title), tools), body);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter((pair) => pair?.[1]).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

export const meter = (share) => h("span.meter", h("span", { style: { width: `${100 * share}%` } }));

/** A study's counts, less its abandoned trials, which cost no budget. */
export const spent = ({ abandoned = 0, ...counts }) => ({
  ...counts,
  total: counts.total - abandoned,
  stopped: counts.stopped - abandoned,
});

export function progress({ counts: all, spec }) {
  const counts = spent(all);
  const whole = Math.max(spec.budget?.max_trials ?? 0, counts.total);
  const states = TRIAL_STATES.filter((state) => counts[state]);
  const label = states.map((state) => `${count(counts[state])} ${state}`).join(", ") || "no trials";
  const part = (state) => h("span", { "data-state": state, style: { width: `${(100 * counts[state]) / whole}%` } });
  return h("span.progress", { role: "img", "aria-label": label, title: label }, states.map(part));
}

/** A platform chooses the address, and only a web page's is safe to follow. */
export const jobLink = (url, text = url) =>
  /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text) : text;

export function toast(text, kind = "") {
  const note = h(`.toast.${kind}`, { onclick: () => note.remove() }, text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), kind ? 15000 : 5000);
}

/** A button that ignores clicks while its work goes on, and shows what went wrong. */
export function action(text, work, kind = "") {
  let busy = false;
  async function onclick() {
    if (busy) return;
    busy = true;
    try {
      await work();
    } catch (error) {
      toast(error.message, "bad");
    }
    busy = false;
  }
  return h(`button.${kind}`, { type: "button", onclick }, text);
}

/** Stays open, with the error, if `submit` fails. */
export function dialog(title, verb, submit, ...body) {
  const problem = h("p.problem", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await submit();
      box.close();
    } catch (error) {
      fill(problem, error.message);
    }
  }
  const cancel = h("button", { type: "button", onclick: () => box.close() }, "Cancel");
  const form = h("form", { onsubmit }, h("h2", title), body, problem, h(".buttons", cancel, h("button.primary", verb)));
  const box = h("dialog", { "aria-label": title, onclose: () => box.remove() }, form);
  document.querySelector("main").append(box);
  box.showModal();
}

/** Text with a button that copies it. Without HTTPS or loopback there is no clipboard, so it is also selected. */
export function copyable(title, block) {
  async function copy() {
    getSelection().selectAllChildren(block);
    await navigator.clipboard?.writeText(block.textContent);
    toast(navigator.clipboard ? "Copied." : "Selected; copy it with the keyboard.");
  }
  return card(title, action("Copy", copy, "quiet"), block);
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
