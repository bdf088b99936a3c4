import { h } from "../dom.js";

export function summaryPanel(signal) {
  return { element: h("div"), update() {} };
}
