// What the manager says of a study or a comparison.

import { h } from "../dom.js";

/** Names and values stand between backticks. */
const sentences = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

export const commandLine = (...words) => ["tunery", ...words].map(quoted).join(" ");

export const statement = ({ text, lines, command }) => [
  h("p", sentences(text)),
  lines && h("pre", lines),
  command.length > 0 && h("pre", commandLine(...command)),
];
