// Asks for something that the manager fits a model for, no more often than a busy study warrants.

import { call } from "../api.js";

const SHORTEST_GAP = 10000;

/**
 * Returns a function from a view, and more of the request, to the latest reply. While a reply that `wasDear` is fresh,
 * it is given again, and `redraw` is called once it is time to ask.
 */
export function fitted(method, signal, wasDear, redraw) {
  let last = {};
  let timer;
  return async ({ study, endings }, request = {}) => {
    const [asked, basis] = [JSON.stringify(request), `${study.revision} ${study.state} ${endings}`];
    const gap = study.state === "active" && last.reply && wasDear(last.reply) ? SHORTEST_GAP : 0;
    const wait = last.time + gap - performance.now();
    if (last.asked !== asked || (last.basis !== basis && wait <= 0)) {
      const reply = await call(method, { study: study.name, ...request }, signal);
      last = { asked, basis, reply, time: performance.now() };
    } else if (last.basis !== basis) {
      clearTimeout(timer);
      timer = setTimeout(redraw, wait);
    }
    return last.reply;
  };
}
