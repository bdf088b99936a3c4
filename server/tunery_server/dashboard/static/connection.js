// Whether the manager is there, and the banner that says when it is not.

import { fill } from "./dom.js";

const CHECK_INTERVAL = 500;
/** A stream or a poll says something more often than this. */
const LONGEST_QUIET = 3000;
const PROBE_TIMEOUT = 3000;
/** Longer than the pause between a refused call's tries. */
const REFUSAL_SHOWN = 3000;

const banner = document.getElementById("offline");
let lastAnswer = performance.now();
/** While the manager does not answer: a promise of its next answer, and what fulfils that. */
let silence = null;
let refusal = null;
let probing = null;

function showBanner() {
  if (performance.now() > refusal?.until) refusal = null;
  banner.hidden = !silence && !refusal;
  document.body.classList.toggle("offline", !banner.hidden);
  if (banner.hidden) return;
  const since = new Date(Date.now() - (performance.now() - lastAnswer)).toLocaleTimeString();
  const [cause, advice] = banner.children;
  fill(cause, silence ? `The manager has not answered since ${since}.` : `The manager says: ${refusal.message}.`);
  advice.hidden = !silence;
}

export function noteAnswer() {
  lastAnswer = performance.now();
  silence?.end();
  silence = null;
  showBanner();
}

export function noteSilence() {
  if (!silence) {
    silence = {};
    silence.over = new Promise((end) => (silence.end = end));
  }
  refusal = null;
  showBanner();
}

/** It answers, but cannot serve the call at present. */
export function noteRefusal(message) {
  refusal = { message, until: performance.now() + REFUSAL_SHOWN };
  showBanner();
}

/** Waits for the end of a silence, if there is one. */
export const untilAnswering = async () => silence?.over;

/** A frozen manager looks like a slow call, so a call that is always quick decides. */
function probe() {
  async function ask() {
    const start = performance.now();
    const response = await fetch("session", { signal: AbortSignal.timeout(PROBE_TIMEOUT) }).catch(() => null);
    // An answer that is not the manager's own comes from a proxy that cannot reach it.
    const reply = await response?.json().catch(() => null);
    if (response?.ok || reply?.error) noteAnswer();
    else if (lastAnswer < start) noteSilence();
    if (reply?.error?.code === "UNAUTHENTICATED") dispatchEvent(new Event("signed-out"));
    probing = null;
  }
  return (probing ??= ask());
}

/** After a silence it asks once more. */
export async function isAnswering() {
  if (silence) await probe();
  return !silence;
}

/** `showsData()` says whether anything on the page could go out of date. */
export function monitorConnection(showsData) {
  setInterval(() => {
    showBanner();
    const isQuiet = showsData() && performance.now() > lastAnswer + LONGEST_QUIET;
    if (!document.hidden && (silence || isQuiet)) probe();
  }, CHECK_INTERVAL);
}
