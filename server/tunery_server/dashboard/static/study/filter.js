// Which trials a filter such as `lr<0.01, optimizer=adam or memory` matches, and else why none does.

import { brief, clip, elapsed, exact, numberIn, secondsIn } from "../format.js";
import { extent } from "./dimensions.js";
import { estimateOf } from "./estimates.js";
import { parseFilter } from "./filter-syntax.js";

const ORDER = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };
const EQUALITY = ["=", "==", "!="];
const MOST_LISTED = 12;

const field = (name) => ({ name, raw: (trial) => (trial[name] === "" ? undefined : trial[name]) });
const FIELDS = [
  { name: "trial", raw: (trial) => trial.number },
  ...["number", "state", "worker", "step", "origin", "seed", "repeat_of"].map(field),
  { name: "duration", raw: (trial) => (trial.start_time ? elapsed(trial) : undefined), isTime: true },
  { ...field("cost"), isTime: true },
  { name: "code", raw: (trial) => trial.code?.digest, isHash: true },
  { name: "commit", raw: (trial) => trial.code?.commit || undefined, isHash: true },
  { name: "dirty", raw: (trial) => trial.code?.dirty },
];

/** Of two with one name, the first counts. */
function columnsOf({ parameters, metrics, estimates }) {
  const errors = estimates.map(({ name, metric }) => ({
    name: name.replace("estimate", "error"),
    raw: (trial) => estimateOf(trial, metric)?.error,
  }));
  const repeats = { name: "repeats", raw: (trial) => estimateOf(trial, estimates[0].metric)?.count };
  return [...parameters, ...metrics, ...estimates, ...errors, repeats, ...FIELDS];
}

const folded = (text) => text.toLowerCase().replace(/[ -]/g, "_");

const named = (columns, wanted) =>
  columns.find(({ name, key }) => name === wanted || key === wanted) ??
  columns.find(({ name, key = name }) => [name, key].map(folded).includes(folded(wanted)));

function listed(texts) {
  const shown = texts.slice(0, MOST_LISTED).map((text) => clip(text, 80));
  return shown.join(", ") + (texts.length > shown.length ? ", …" : "");
}

function mentions(words) {
  const wanted = words.toLowerCase();
  const has = (text) => typeof text === "string" && text.toLowerCase().includes(wanted);
  return ({ number, message, violation, state, worker, origin, parameters }) =>
    String(number) === wanted || [message, violation, state, worker, origin, ...Object.values(parameters)].some(has);
}

/** The strictest reading of the text that some trial's value meets, if there is one. */
function equalTo(text, values, { isHash }) {
  const [number, lower] = [numberIn(text), text.toLowerCase()];
  const readings = [
    (value) => value === number || (value !== undefined && exact(value) === text),
    (value) => value !== undefined && exact(value).toLowerCase() === lower,
    (value) => value == null && ["none", "null", ""].includes(lower),
    // As the table shows it.
    (value) => typeof value === "number" && Number(brief(value)) === number,
    (value) => isHash && lower !== "" && Boolean(value?.startsWith(lower)),
  ];
  return readings.find((reading) => values.some(reading));
}

function whatItHas({ name, labels }, values) {
  const present = values.filter((value) => value !== undefined);
  const texts = labels ?? [...new Set(present.map((value) => brief(value)))];
  if (!texts.length) return `No trial has a value of ${name}.`;
  const [low, high] = extent(present);
  if (!labels && low < high) return `${name} goes from ${brief(low)} to ${brief(high)}.`;
  return `Values of ${name}: ${listed(texts)}.`;
}

/** {test, problem, ifNone}. A term without a test is ignored. */
function comparison({ name, operator, value, others = [], text }, columns, trials) {
  if (!(operator in ORDER || EQUALITY.includes(operator)))
    return { problem: `${operator} is no comparison. Use =, !=, <, <=, > or >=.` };
  if (!Number.isNaN(numberIn(name)) && !named(columns, name))
    return { problem: `${text} must start with a name, and compare once, as in x>0.1, x<0.5.` };
  const column = named(columns, name);
  if (!column) {
    const names = [...new Set(columns.map((each) => each.name))];
    const isNear = (each) => folded(each).includes(folded(name).slice(0, 3));
    const offered = listed([...names.filter(isNear), ...names.filter((each) => !isNear(each))]);
    const problem = `No parameter or metric is named ${name}, so this looks for the text. Names: ${offered}.`;
    return { test: mentions(text), problem };
  }
  if (value === undefined) return { problem: `${text} needs a value.` };
  const { raw, isTime } = column;
  const values = trials.map(raw);
  const ifNone = () => `No trial has ${text}. ${whatItHas(column, values)}`;
  if (operator in ORDER) {
    const limit = isTime && secondsIn(value) >= 0 ? secondsIn(value) : numberIn(value);
    if (Number.isNaN(limit)) return { problem: `${value} is not a number.` };
    return { test: (trial) => ORDER[operator](numberIn(raw(trial)), limit), ifNone };
  }
  const wanted = [value, ...others].flatMap((each) => (equalTo(each, values, column) ? each : each.split(",")));
  const readings = wanted.map((each) => equalTo(each, values, column));
  const unknown = wanted.find((_, index) => !readings[index]);
  return {
    test: (trial) => readings.some((reading) => reading?.(raw(trial))) === (operator !== "!="),
    problem: unknown !== undefined && `No trial has ${name}=${unknown}. ${whatItHas(column, values)}`,
    ifNone,
  };
}

export function applyFilter(source, trials, names) {
  const columns = columnsOf(names);

  /** A number can only be meant as one, even if no trial has it. */
  function isValueOf({ name, operator, value }, words) {
    const column = EQUALITY.includes(operator) && named(columns, name);
    const areNumbers = [value, words].map(numberIn).every(Number.isFinite);
    return column && (areNumbers || equalTo(words, trials.map(column.raw), column));
  }

  const { tree, problems } = parseFilter(source, isValueOf);
  const terms = [];

  function testOf(node) {
    if (node.any || node.all) {
      const tests = (node.any ?? node.all).map(testOf).filter(Boolean);
      return tests.length > 0 && ((trial) => tests[node.any ? "some" : "every"]((test) => test(trial)));
    }
    const ifNone = () => `No trial mentions “${node.words}”. To compare a value, write name=value.`;
    terms.push(node.operator ? comparison(node, columns, trials) : { test: mentions(node.words), ifNone });
    return terms.at(-1).test;
  }

  const test = testOf(tree);
  const matching = test ? trials.filter(test) : trials;
  const whyNone = () =>
    terms.find((term) => !trials.some(term.test))?.ifNone() ??
    "Each term matches some trials, but none matches them all. For any of them, put “or” between.";
  const problem = problems[0] ?? terms.find((term) => term.problem)?.problem;
  return { matching, problem: trials.length ? (problem ?? (matching.length ? "" : whyNone())) : "" };
}
