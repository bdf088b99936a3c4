// Reads a filter's text into a tree. A node is {any}, {all}, {name, operator, value, others, text} or {words, text}.

const QUOTED = String.raw`"[^"]*"|'[^']*'(?![^\s,)])`;
const NAME = String.raw`${QUOTED}|[^\s<>=!,]+`;
const OPERATOR = "[<>=][<>=!]*|![<>=]+";
// A comma ends a value, unless more of it follows, as in `[64,64]` or `adam,sgd`.
const VALUE = String.raw`${QUOTED}|(?:[^\s,]|,(?![\s,]|$|\(*(?:${NAME})\s*(?:${OPERATOR})))*`;
const TOKEN = new RegExp(
  String.raw`[\s,]*(?:(?<sign>[()]|(?:or|and|\|\|?|&&?)(?=[\s(]|$)(?!\s*(?:${OPERATOR})))` +
    String.raw`|(?<name>${NAME})\s*(?<operator>${OPERATOR})\s*(?<value>${VALUE})|(?<words>${QUOTED}|[^\s,]+))`,
  "iy",
);

const unquoted = (text) => text.replace(/^(["'])(.*)\1$/s, "$2");

/** How many brackets at its end close a group, and not one of its own. */
function closers(text) {
  const surplus = text.split(")").length - text.split("(").length;
  return Math.max(Math.min(surplus, /\)*$/.exec(text)[0].length), 0);
}

function* tokens(source) {
  for (let from = 0; ;) {
    TOKEN.lastIndex = from;
    const match = TOKEN.exec(source);
    if (!match) return;
    const { sign, name, operator, value, words } = match.groups;
    const extra = sign ? 0 : closers(value ?? words);
    const own = (text) => text.slice(0, text.length - extra);
    from = TOKEN.lastIndex - extra;
    const text = own(match[0])
      .replace(/^[\s,]+/, "")
      .trimEnd();
    if (sign) yield /^(or|\|)/i.test(sign) ? "or" : /[()]/.test(sign) ? sign : "and";
    else if (name) yield { name: unquoted(name), operator, value: own(value) ? unquoted(own(value)) : undefined, text };
    else yield { words: unquoted(own(words)), text };
  }
}

/** In `batch=16, 32` and `batch=16 or 32`, the 32 is no text to look for: it joins the comparison's `others`. */
function joinValues(all, isValueOf) {
  const joined = [];
  for (const token of all) {
    const last = joined.length - (joined.at(-1) === "or" ? 2 : 1);
    const term = joined[last];
    if (token.words && term?.value !== undefined && isValueOf(term, token.words))
      joined.splice(last, 2, { ...term, others: [...(term.others ?? []), token.words] });
    else joined.push(token);
  }
  return joined;
}

const DEEPEST = 20;

/** The tree of all that can be read, and what is wrong with the rest. */
export function parseFilter(source, isValueOf) {
  const problems = [];
  const stream = joinValues(tokens(source), isValueOf).values();

  function group(depth) {
    const branches = [[]];
    let token;
    while ((token = stream.next().value) && !(token === ")" && depth)) {
      if (token === "or") branches.push([]);
      else if (token === ")") problems.push("A closing bracket has no opening one.");
      else if (token === "(" && depth === DEEPEST) problems.push("The brackets are too deep.");
      else if (token === "(") branches.at(-1).push(group(depth + 1));
      else if (token !== "and") branches.at(-1).push(token);
    }
    if (depth && !token) problems.push("A bracket is not closed.");
    if (branches.length > 1 && branches.some((terms) => !terms.length))
      problems.push("“or” needs a term on each side.");
    return { any: branches.map((all) => ({ all })) };
  }

  if (source.split('"').length % 2 === 0) problems.push("A quotation mark is not closed.");
  return { tree: group(0), problems };
}
