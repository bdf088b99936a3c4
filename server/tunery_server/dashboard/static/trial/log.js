// A trial's log, live.

import { follow, stream } from "../api.js";
import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { hasEnded } from "../study/feed.js";
import { readQuery, updateQuery } from "../url-state.js";
import { action, card, empty, save } from "../widgets.js";
import { Terminal, stretches } from "./terminal.js";

const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/** tqdm's bar, between its bounds. It fills the job's terminal, which is 240 columns wide. */
const PROGRESS_BAR = /(?<=\d%\|)[ #\d\u2588-\u258f]{10,}(?=\|)/;
/** Other bars, rules and tables, which mean nothing once wrapped. */
const DRAWING = /[\u2500-\u259f]{10}/;

function styled({ text, styles }, from, to) {
  const element = ({ text, colour, bold }) =>
    colour || bold ? h(`${bold ? "b" : "span"}.ansi-${colour}`, text) : text;
  return stretches({ text: text.slice(from, to), styles: styles.slice(from, to) }).map(element);
}

function lineElement(line) {
  const end = line.text.trimEnd().length;
  const { 0: bar, index } = PROGRESS_BAR.exec(line.text) ?? {};
  if (!bar) return h(DRAWING.test(line.text) ? "div.unwrapped" : "div", styled(line, 0, end));
  const done = h("span", { style: { width: `${(100 * bar.trimEnd().length) / bar.length}%` } });
  const [before, after] = [styled(line, 0, index), styled(line, index + bar.length, end)];
  return h("div.unwrapped", before, h("span.log-bar", done), after);
}

export function logView(study, number, signal) {
  const screen = h(".log", { tabindex: 0, role: "log", "aria-label": "Log", "aria-live": "off", hidden: true });
  const [caption, notice] = [h("span.caption"), h("div")];
  const replica = h("select", { "aria-label": "Replica", hidden: true, onchange: chooseReplica });
  const request = () => ({ study, trial: number, replica: replica.selectedIndex > 0 ? replica.value : "" });
  const elements = new WeakMap();
  let [reading, trial, followedRun, frame] = [null, null, null, null];
  signal.addEventListener("abort", () => reading?.abort());

  function chooseReplica() {
    updateQuery({ replica: request().replica });
    start();
  }

  function paint({ lines, dropped }) {
    frame = null;
    const atEnd = screen.scrollTop + screen.clientHeight >= screen.scrollHeight - 30;
    const wanted = lines.map((line) => elements.get(line) ?? elements.set(line, lineElement(line)).get(line));
    const kept = new Set(wanted);
    for (const child of [...screen.children]) if (!kept.has(child)) child.remove();
    let next = screen.firstChild;
    for (const element of wanted) {
      if (element === next) next = next.nextSibling;
      else screen.insertBefore(element, next);
    }
    screen.hidden = false;
    fill(notice);
    fill(caption, dropped > 0 && `${plural(dropped, "earlier line")} in the download`);
    if (atEnd) screen.scrollTop = screen.scrollHeight;
  }

  async function start() {
    reading?.abort();
    clearTimeout(frame);
    const { signal: own } = (reading = new AbortController());
    const [terminal, decoder] = [new Terminal(), new TextDecoder()];
    let run = 0;
    frame = null;
    screen.hidden = true;
    fill(notice, empty(hasEnded(trial) ? "Loading…" : "Nothing printed yet"));
    function onReply(reply) {
      if (reply.run !== run && (run || trial.run > 1)) terminal.heading(`── run ${reply.run} ──`);
      run = reply.run;
      terminal.write(decoder.decode(bytesOf(reply.data), { stream: true }));
      frame ??= setTimeout(paint, 100, terminal);
    }
    try {
      await follow("StreamLogs", { ...request(), follow: true }, own, onReply);
      if (!run) fill(notice, empty("No log", "The trial printed nothing."));
    } catch (error) {
      if (!own.aborted) fill(notice, empty("The log cannot be read", error.message));
    }
  }

  async function download() {
    const pieces = [];
    for await (const { data } of stream("StreamLogs", request(), signal)) pieces.push(bytesOf(data));
    save(new Blob(pieces), `${study}-${number}.log`);
  }

  function update(latest, runs) {
    trial = latest;
    const names = runs.at(-1)?.replicas ?? [];
    fill(
      replica,
      names.map((name) => h("option", { value: name }, name)),
    );
    replica.selectedIndex = Math.max(names.indexOf(readQuery().get("replica")), 0);
    replica.hidden = names.length < 2;
    downloading.hidden = !runs.length;
    if (!runs.length) fill(notice, empty("No log", "Only a trial that has run on a worker has one."));
    // A stream ends with its trial, which a retry brings back.
    else if (followedRun !== runs.at(-1).number) start();
    followedRun = runs.at(-1)?.number;
  }

  const downloading = action("Download", download, "quiet");
  return { element: card("Log", [caption, replica, downloading], screen, notice), update };
}
