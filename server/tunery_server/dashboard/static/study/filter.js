// The filter's language: comparisons such as `lr<0.01` and `optimizer=adam`, and words to look for.

import { elapsed, exact } from "../format.js";

const TERM = /("[^"]*"|[^\s<>=!]+)\s*(<=|>=|!=|==?|<|>)\s*("[^"]*"|\S*)|"([^"]*)"|(\S+)/g;
const ORDER = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };
const FIELDS = ["number", "state", "worker", "step", "origin", "seed", "repeat_of", "cost"];

const unquoted = (text) => text.replace(/^"(.*)"$/, "$1");

function mentions(words) {
  const wanted = words.toLowerCase();
  const texts = (trial) => [trial.message, trial.state, trial.worker, trial.origin, ...Object.values(trial.parameters)];
  const has = (text) => typeof text === "string" && text.toLowerCase().includes(wanted);
  return (trial) => String(trial.number) === wanted || texts(trial).some(has);
}

function compares(raw, operator, text) {
  if (operator in ORDER) return (trial) => ORDER[operator](Number(raw(trial) ?? NaN), Number(text));
  const equals = (value) => value === Number(text) || exact(value) === text;
  return (trial) => equals(raw(trial)) === (operator !== "!=");
}

/** A test for trials, and what is doubtful in the text. */
export function parseFilter(text, dimensions) {
  const columns = new Map([
    ["duration", elapsed],
    ...FIELDS.map((field) => [field, (trial) => trial[field]]),
    ...dimensions.flatMap(({ name, key, raw }) => [
      [name, raw],
      [key, raw],
    ]),
  ]);
  const tests = [];
  let problem = "";
  for (const [term, name, operator, value, phrase, word] of text.matchAll(TERM)) {
    const raw = name && columns.get(unquoted(name));
    if (!raw) {
      if (name) problem = `No parameter or metric is named ${name}, so this looks for the text.`;
      tests.push(mentions(phrase ?? word ?? term));
    } else if (operator in ORDER && Number.isNaN(Number(unquoted(value)))) {
      problem = `${value} is not a number.`;
    } else if (value) {
      tests.push(compares(raw, operator, unquoted(value)));
    }
  }
  return { test: (trial) => tests.every((test) => test(trial)), problem };
}
