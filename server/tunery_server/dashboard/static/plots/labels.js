// Shortens the labels of one axis so that they can still be told apart.

import { clip } from "../format.js";

/** Of the plots' 11px font, on average. */
export const CHARACTER = 6.2;

const longest = (texts) => Math.max(0, ...texts.map((text) => text.length));

export const widthOf = (texts) => CHARACTER * longest(texts);

function clipMiddle(text, most) {
  const tail = Math.floor((most - 1) / 2);
  return text.length > most ? `${text.slice(0, most - 1 - tail)}…${text.slice(text.length - tail)}` : text;
}

/** Where the word begins in which the texts first differ, if that is near. */
function firstDifference([first, ...others], near) {
  let index = 0;
  while (index < first.length && others.every((other) => other[index] === first[index])) index++;
  const word = /[\p{L}\p{N}]*$/u.exec(first.slice(0, index))[0];
  return index - Math.min(word.length, near);
}

/** Each has `most` characters at most, unless only its place in the list tells it from another. */
export function shortLabels(texts, most) {
  const labels = texts.map((text) => clipMiddle(text, most));
  const clashes = () => [...Map.groupBy(labels.keys(), (index) => labels[index]).values()].filter((g) => g.length > 1);
  for (const group of clashes()) {
    const from = firstDifference(
      group.map((index) => texts[index]),
      Math.floor(most / 3),
    );
    for (const index of group) labels[index] = clip(`${from ? "…" : ""}${texts[index].slice(from)}`, most);
  }
  for (const index of clashes().flat()) labels[index] += ` (${index + 1})`;
  return labels;
}
