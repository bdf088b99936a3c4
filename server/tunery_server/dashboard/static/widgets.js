// The small pieces that every page is made of.

import { fill, h } from "./dom.js";
import { count } from "./format.js";

const DOUBLE_CLICK = 500;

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

/** The token's name, after the study file's `owner` where that is another. */
export const ownerText = (token, named) => (named && named !== token ? [named, h("span.muted", ` (${token})`)] : token);

/** A platform chooses the address, and only a web page's is safe to follow. */
export const jobLink = (url, text = url) =>
  /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text) : text;

export function toast(text, kind = "") {
  const note = h(`.toast.${kind}`, { onclick: () => note.remove() }, text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), kind ? 15000 : 5000);
}

// A button that acts may be gone by a double click's second half, which would then press whatever has taken its place.
let hasActed = false;
let resting = null;

function dropSecondClick(event) {
  const acts = Boolean(event.target.closest?.(".acts"));
  if (event.detail > 1 && (hasActed || acts)) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else if (event.detail === 1 && (hasActed = acts)) {
    // Two quick clicks do not always count as a double one, as when the hand moves between them.
    document.body.classList.add("acted");
    clearTimeout(resting);
    resting = setTimeout(() => document.body.classList.remove("acted"), DOUBLE_CLICK);
  }
}

function dropHeldEnter(event) {
  if (event.repeat && event.key === "Enter" && event.target.closest?.(".acts")) event.preventDefault();
}

addEventListener("click", dropSecondClick, true);
addEventListener("keydown", dropHeldEnter, true);

/** By their buttons' texts, since a button may be drawn anew while its work goes on. */
const underWay = new Set();

/** A button that ignores clicks while its work goes on, and shows what went wrong. */
export function action(text, work, kind = "") {
  async function onclick() {
    if (underWay.has(text)) return;
    underWay.add(text);
    try {
      await work();
    } catch (error) {
      toast(error.message, "bad");
    }
    underWay.delete(text);
  }
  return h(`button.acts.${kind}`, { type: "button", onclick }, text);
}

/** It is submitted once at a time, and shows what `submit` throws, or at first the `problem`. */
export function form(classes, submit, body, buttons, problem = "") {
  const alert = h("p.problem", { role: "alert" }, problem);
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await submit(event);
      fill(alert);
    } catch (error) {
      fill(alert, error.message);
      element.lastChild.scrollIntoView({ block: "nearest" });
    }
    element.ariaBusy = null;
  }
  for (const button of buttons) button.classList.add("acts");
  const element = h(`form${classes}`, { onsubmit }, body, alert, h(".buttons", buttons));
  return element;
}

/** Stays open, with the error, if `submit` fails. Returns a signal that aborts when it closes. */
export function dialog(title, button, submit, ...body) {
  const closing = new AbortController();
  async function submitAndClose() {
    try {
      await submit();
    } catch (error) {
      if (box.open) throw error;
      toast(error.message, "bad");
    }
    box.close();
  }
  function onclose() {
    box.remove();
    closing.abort();
  }
  const cancel = h("button", { type: "button", onclick: () => box.close() }, "Cancel");
  const content = form("", submitAndClose, [h("h2", title), body], [cancel, button]);
  const box = h("dialog", { "aria-label": title, onclose }, content);
  document.body.append(box);
  box.showModal();
  return closing.signal;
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
