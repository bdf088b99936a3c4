// Calls the manager. Addresses are relative, so that a proxy may serve the page under a prefix.

import { isAnswering, noteAnswer, noteRefusal, noteSilence, untilAnswering } from "./connection.js";

const LONG_INTEGER = /[:[,]\s*-?\d{16,}\s*[,}\]]/;
const LONGEST_PAUSE = 2000;

class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }

  /** Whether the same call may work later. */
  get passing() {
    return ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"].includes(this.code);
  }
}

class Unreachable extends ApiError {
  constructor(message = "The manager does not answer.") {
    super({ code: "UNAVAILABLE", message });
  }
}

/** An integer that a double would round, such as a seed, becomes the string of its digits. */
function parse(text) {
  if (!LONG_INTEGER.test(text)) return JSON.parse(text);
  const rounded = (value, source) => /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, context) => (rounded(value, context?.source) ? context.source : value));
}

/** One try. */
export async function send(method, path, body, signal) {
  const headers = { "X-Tunery-Request": "1", ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body), signal }).catch(() => null);
  // An answer that is not the manager's own comes from a proxy that cannot reach it.
  const error = response?.ok ? null : (await response?.json().catch(() => null))?.error;
  signal?.throwIfAborted();
  if (!response?.ok && !error) {
    noteSilence();
    throw new Unreachable();
  }
  noteAnswer();
  if (response.ok) return response;
  if (response.status === 401 && path !== "session") dispatchEvent(new Event("signed-out"));
  throw new ApiError(error);
}

async function textOf(method, path, body, signal) {
  const response = await send(method, path, body, signal);
  return response.text().catch(() => {
    signal?.throwIfAborted();
    throw new Unreachable();
  });
}

/** Waits for the next try after a passing error, and returns how long to wait after another. */
async function waitOut(error, wait) {
  if (!(error instanceof Unreachable)) noteRefusal(error.message);
  await pause(wait);
  await untilAnswering();
  return Math.min(2 * wait + 250, LONGEST_PAUSE);
}

/** Tries work that is safe to repeat until the manager has answered it, however long it is away. */
export async function retrying(work, signal) {
  for (let wait = 0; ; ) {
    try {
      return await work();
    } catch (error) {
      if (!error.passing) throw error;
      wait = await waitOut(error, wait);
      signal?.throwIfAborted();
    }
  }
}

/** The text at a path. It waits out an outage. */
export const read = (path, signal) => retrying(() => textOf("GET", path, undefined, signal), signal);

/** A method that changes nothing. It waits out an outage, so its caller needs no code for one. */
export async function call(method, request = {}, signal) {
  return parse(await retrying(() => textOf("POST", `v1/${method}`, request, signal), signal));
}

/** A method that changes something. It is tried once: nobody expects a click to take effect an hour later. */
export async function change(method, request) {
  if (!(await isAnswering())) throw new Unreachable("The manager does not answer, so nothing was changed.");
  try {
    return parse(await textOf("POST", `v1/${method}`, request));
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    throw new Unreachable("The manager did not answer. Once it is back, see whether the change was made.");
  }
}

export async function list(method, request, field, signal, onPage = () => {}) {
  const items = [];
  let page_token = "";
  do {
    const reply = await call(method, { ...request, page_size: 1000, page_token }, signal);
    items.push(...reply[field]);
    onPage(reply);
    page_token = reply.next_page_token;
  } while (page_token);
  return items;
}

export async function* stream(method, request, signal) {
  const response = await send("POST", `v1/${method}`, request, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    let rest = "";
    for (;;) {
      const piece = await reader.read().catch(() => Promise.reject(new Unreachable()));
      if (piece.done) return;
      noteAnswer();
      const lines = piece.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      for (const reply of lines.filter(Boolean).map(parse)) {
        if (reply.error?.code === "UNAUTHENTICATED") dispatchEvent(new Event("signed-out"));
        if (reply.error) throw new ApiError(reply.error);
        yield reply;
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Waits that long, and then until the tab shows. */
export async function pause(milliseconds) {
  if (milliseconds) await new Promise((wake) => setTimeout(wake, milliseconds));
  while (document.hidden)
    await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
}

/** Repeats the work until the signal aborts. */
export async function poll(milliseconds, signal, work, onError) {
  while (!signal.aborted) {
    await work().catch((error) => signal.aborted || onError(error));
    await pause(milliseconds);
  }
}

/**
 * Reads a stream to its end, from `request.cursor`, which it moves on. It connects again after a break, or after
 * `silence` milliseconds without a reply. A hidden tab gives its connection up, since a browser has six for a host.
 */
export async function follow(method, request, signal, onReply, silence) {
  for (let wait = 0; ; ) {
    await pause();
    signal.throwIfAborted();
    const attempt = new AbortController();
    const drop = () => attempt.abort();
    document.addEventListener("visibilitychange", drop, { signal: attempt.signal });
    signal.addEventListener("abort", drop, { signal: attempt.signal });
    let [timer, broken] = [null, new Unreachable()];
    try {
      for await (const reply of stream(method, request, attempt.signal)) {
        signal.throwIfAborted();
        clearTimeout(timer);
        timer = silence && setTimeout(drop, silence);
        request.cursor = reply.cursor;
        wait = 0;
        onReply(reply);
      }
      return;
    } catch (error) {
      if (error.passing) broken = error;
      else if (!attempt.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
      drop();
    }
    signal.throwIfAborted();
    wait = await waitOut(broken, wait);
  }
}

/** Has an embedded manager run the study from now on. A served one does anyway. */
export async function drive(study) {
  await retrying(async () => {
    for await (const _ of stream("WatchStudy", { study, drive: true, omit_trials: true })) return;
  });
}

/** Who is signed in. It only spares them buttons: the manager decides. */
export const caller = { name: "", role: "" };

export const mayCreate = () => caller.role !== "viewer";

export const mayChange = (study) => caller.role === "admin" || (caller.role === "user" && study.owner === caller.name);
