// Values as text for a person, and the pages' addresses.

export const count = (number) => number.toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A string as it is, and anything else as JSON. */
export const exact = (value) => (value === undefined ? "" : typeof value === "string" ? value : JSON.stringify(value));

export function brief(value, digits = 5) {
  if (typeof value !== "number" || Number.isSafeInteger(value)) return exact(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 1e7 ? rounded.toExponential() : String(rounded);
}

/** A number, or the one that a string spells. NaN for anything else. */
export const numberIn = (value) =>
  typeof value === "number" || (typeof value === "string" && value.trim()) ? Number(value) : NaN;

export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function duration(seconds) {
  if (!Number.isFinite(seconds)) return "";
  if (seconds < 10) return `${Math.max(seconds, 0).toFixed(1)}s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
  return `${Math.floor(whole / 86400)}d ${Math.floor(whole / 3600) % 24}h`;
}

/** Time goes no higher than hours, which is what GPUs are counted in. */
export function costText(cost, budget) {
  if (budget?.cost_metric) return brief(cost);
  return cost < 3600 ? duration(cost) : `${count(Math.round(cost / 360) / 10)}h`;
}

/** With its unit, where that is no time. Nothing for no cost. */
export const costWithUnit = (cost, budget) => cost > 0 && `${costText(cost, budget)} ${budget?.cost_metric ?? ""}`;

const SECONDS = { d: 86400, h: 3600, m: 60, s: 1 };

/** Of a time such as `1h30m`. NaN for any other text. */
export const secondsIn = (text) =>
  /^([\d.]+[dhms])+$/.test(text)
    ? [...text.matchAll(/([\d.]+)([dhms])/g)].reduce((sum, [, number, unit]) => sum + number * SECONDS[unit], 0)
    : NaN;

/** A budget's `max_cost`, which is a number or a time, in the unit of a trial's cost. */
export const costLimit = ({ max_cost }) => (typeof max_cost === "string" ? secondsIn(max_cost) : max_cost);

export const countsCost = (budget) => budget?.max_cost != null || Boolean(budget?.cost_metric);

/** In seconds, of a trial or a run. NaN before it starts. */
export const elapsed = ({ start_time, end_time }) =>
  ((end_time ? Date.parse(end_time) : Date.now()) - Date.parse(start_time)) / 1000;

export const moment = (time, timeStyle = "medium") =>
  time ? new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle }) : "";

export function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return seconds < 60 ? "just now" : `${duration(seconds).split(" ")[0]} ago`;
}

export const stepName = (study) => study.spec.metrics?.step ?? "step";

export const studyPath = (name) => `#/studies/${encodeURIComponent(name)}`;

export const trialPath = (name, number) => `${studyPath(name)}/trials/${number}`;
