// Turns a program's output into the lines that a terminal would show: progress bars rewrite theirs, and colours stay.

const MOST_LINES = 5000;
const LONGEST_LINE = 10000;
const TOKEN =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()]?[0-Z\\^-~]|([\x00-\x08\x0a-\x1f\x7f])|([^\x00-\x08\x0a-\x1f\x7f]+)/g;
const UNFINISHED = /\x1b(?:\[[0-?]*[ -/]*|\][^\x07\x1b\n]{0,500}\x1b?|[()])?$/;
const BOLD = 16;

export class Terminal {
  /** Each has its `text`, and a character of `styles` for each of the text's: 0 or a colour from 1 to 8, plus BOLD. */
  lines = [{ text: "", styles: "" }];
  dropped = 0;
  #row = 0;
  #column = 0;
  #style = 0;
  #held = "";

  write(piece) {
    const text = this.#held + piece;
    this.#held = UNFINISHED.exec(text)?.[0] ?? "";
    for (const [, settings, command, control, plain] of text
      .slice(0, text.length - this.#held.length)
      .matchAll(TOKEN)) {
      if (plain) this.#put(plain);
      else if (command) this.#command(command, settings.split(";").map(Number));
      else if (control === "\n") this.#newLine();
      else if (control === "\r") this.#column = 0;
      else if (control === "\b") this.#column = Math.max(this.#column - 1, 0);
    }
    const surplus = Math.max(this.lines.length - MOST_LINES, 0);
    this.lines.splice(0, surplus);
    this.#row = Math.max(this.#row - surplus, 0);
    this.dropped += surplus;
  }

  /** A line of the page's own, after all that was printed. */
  heading(text) {
    [this.#row, this.#held] = [this.lines.length - 1, ""];
    this.write(`${this.lines.at(-1).text ? "\n" : "\r"}\x1b[0;1;36m${text}\x1b[0m\n`);
  }

  #put(plain) {
    const { text, styles } = this.lines[this.#row];
    const from = this.#column;
    const room = LONGEST_LINE - from;
    if (room <= 0) return;
    const added = plain.length < room ? plain : `${plain.slice(0, room - 1)}…`;
    const splice = (old, part, blank) => old.slice(0, from).padEnd(from, blank) + part + old.slice(from + part.length);
    const style = String.fromCharCode(this.#style).repeat(added.length);
    this.lines[this.#row] = { text: splice(text, added, " "), styles: splice(styles, style, "\0") };
    this.#column += added.length;
  }

  #newLine() {
    this.#column = 0;
    if (++this.#row === this.lines.length) this.lines.push({ text: "", styles: "" });
  }

  #command(command, numbers) {
    if (command === "m") this.#restyle(numbers);
    else if (command === "A") this.#row = Math.max(this.#row - (numbers[0] || 1), 0);
    else if (command === "G") this.#column = Math.min((numbers[0] || 1) - 1, LONGEST_LINE);
    else if (command === "K") {
      const { text, styles } = this.lines[this.#row];
      const kept = numbers[0] ? 0 : this.#column;
      this.lines[this.#row] = { text: text.slice(0, kept), styles: styles.slice(0, kept) };
    }
  }

  #restyle(codes) {
    while (codes.length) {
      const code = codes.shift();
      if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4);
      if (code === 0) this.#style = 0;
      else if (code === 1) this.#style |= BOLD;
      else if (code === 22) this.#style &= ~BOLD;
      else if (code === 38 || code === 39) this.#style &= BOLD;
      else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97))
        this.#style = (this.#style & BOLD) + (code % 10) + 1;
    }
  }
}

/** A line's stretches of one style. */
export function stretches({ text, styles }) {
  return [...styles.matchAll(/(.)\1*/gs)].map(({ 0: { length }, index }) => {
    const style = styles.charCodeAt(index);
    return { text: text.slice(index, index + length), colour: style & ~BOLD, bold: style >= BOLD };
  });
}
