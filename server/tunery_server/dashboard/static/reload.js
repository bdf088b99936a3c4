// Loads the page again if the manager went away while its files were coming. It is no module, so that it needs none.
{
  const showBanner = () => document.getElementById("offline")?.removeAttribute("hidden");
  const slow = setTimeout(showBanner, 6000);
  let hasFailed = false;

  // This comes once the modules have run, or have failed to.
  addEventListener("DOMContentLoaded", () => (hasFailed ? showBanner() : clearTimeout(slow)));

  async function onerror({ target }) {
    if (hasFailed || !target.matches?.("script, link[rel=stylesheet]")) return;
    hasFailed = true;
    showBanner();
    do await new Promise((wake) => setTimeout(wake, 1000));
    while (!(await fetch(target.src ?? target.href, { method: "HEAD" }).catch(() => null))?.ok);
    location.reload();
  }
  addEventListener("error", onerror, true);
}
