// Back, Forward and a reload return to where the page was scrolled. The browser would try that too early, while the
// page is still empty.

history.scrollRestoration = "manual";

/** Names the history's entry that shows, in `sessionStorage`. */
let entry = null;

export const saveScroll = () => entry && sessionStorage.setItem(entry, scrollY);

addEventListener("pagehide", saveScroll);

/** A new entry goes to `top`. It follows the growing page until it is there, or the user takes over. */
export function restoreScroll(top, signal) {
  entry = history.state?.entry ?? `scroll ${Math.random()}`;
  history.replaceState({ entry }, "");
  const wanted = Number(sessionStorage.getItem(entry) ?? top);
  scrollTo(0, wanted);
  if (scrollY > wanted - 1) return;
  const done = new AbortController();
  const growing = new ResizeObserver(() => {
    scrollTo(0, wanted);
    if (scrollY > wanted - 1) stop();
  });
  function stop() {
    growing.disconnect();
    done.abort();
  }
  growing.observe(document.body);
  signal.addEventListener("abort", stop);
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, stop, { signal: done.signal });
}
