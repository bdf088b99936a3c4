// A click in a plot opens a trial, unless it turns out to be half of a double-click.

import { trialLink } from "../study/choices.js";

export const DOUBLE_CLICK = 400;

/** Gives `open(study, number)`, for the element's clicks to call. */
export function trialOpener(element, signal) {
  let timer;
  let isRepeated = false;
  function onPress({ detail }) {
    clearTimeout(timer);
    isRepeated = detail > 1;
  }
  element.addEventListener("mousedown", onPress, true);
  signal.addEventListener("abort", () => clearTimeout(timer));
  return (study, number) => {
    clearTimeout(timer);
    if (!isRepeated) timer = setTimeout(() => (location.hash = trialLink(study, number)), DOUBLE_CLICK);
  };
}
