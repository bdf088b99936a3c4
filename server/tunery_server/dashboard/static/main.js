// Signs in, and shows the page that the address names.

import { caller, send } from "./api.js";
import { comparePage } from "./pages/compare.js";
import { createPage } from "./pages/create.js";
import { signInPage } from "./pages/sign-in.js";
import { studiesPage } from "./pages/studies.js";
import { studyPage } from "./pages/study.js";
import { trialPage } from "./pages/trial.js";
import { workersPage } from "./pages/workers.js";
import { h } from "./dom.js";
import { Feed } from "./study/feed.js";
import { empty, toast } from "./widgets.js";

const main = document.querySelector("main");
const signOut = document.getElementById("sign-out");
let signedIn = false;
let leaving = new AbortController();
/** Kept while the user moves within one study, so that its trials are fetched once. */
let feed = null;

function show(title, page) {
  leaving.abort();
  leaving = new AbortController();
  document.title = `${title} · tunery`;
  document.getElementById("tooltip").hidden = true;
  main.replaceChildren();
  main.focus({ preventScroll: true });
  page(main, leaving.signal);
}

function watch(name) {
  if (feed?.name === name && !feed.error) return;
  feed?.close();
  feed = name ? new Feed(name) : null;
}

function routeParts() {
  try {
    return location.hash.replace(/^#\/?/, "").split("?")[0].split("/").map(decodeURIComponent);
  } catch {
    return ["?"];
  }
}

function route() {
  if (!signedIn) return;
  const [section, name, tab, number] = routeParts();
  const isTrial = tab === "trials" && /^[1-9]\d{0,8}$/.test(number);
  if (isTrial || feed?.name !== name) scrollTo(0, 0);
  watch(section === "studies" ? name : null);
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = (link.hash === "#/workers") === (section === "workers") ? "page" : null;
  }
  if (feed && isTrial) show(`Trial ${number} · ${name}`, (...page) => trialPage(...page, feed, Number(number)));
  else if (feed) show(name, (...page) => studyPage(...page, feed, tab));
  else if (section === "compare") show("Compare", (...page) => comparePage(...page, routeParts().slice(1)));
  else if (section === "workers") show("Workers", workersPage);
  else if (section === "new") show("New study", createPage);
  else if (section === "" || section === "studies") show("Studies", studiesPage);
  else show("Not found", () => main.append(empty("There is no such page", h("a", { href: "#/" }, "See the studies"))));
}

function askForToken(why) {
  signedIn = false;
  signOut.hidden = true;
  watch(null);
  show("Sign in", () => signInPage(main, why, enter));
}

async function enter(why) {
  try {
    const { auth, name, role } = await (await send("GET", "session")).json();
    Object.assign(caller, { name, role });
    signOut.hidden = !auth;
    signOut.title = `Signed in as ${name} (${role})`;
  } catch (error) {
    return error.passing ? setTimeout(enter, 2000, why) : askForToken(why);
  }
  signedIn = true;
  route();
}

async function start() {
  const ticket = new URLSearchParams(location.search).get("ticket");
  if (ticket === null) return enter();
  history.replaceState(null, "", location.pathname + location.hash);
  await send("POST", "session", { ticket }).then(
    () => enter(),
    () => enter("That link has been used, or is too old."),
  );
}

addEventListener("hashchange", route);
addEventListener("signed-out", () => signedIn && askForToken("Your session has ended."));
signOut.addEventListener("click", () =>
  send("DELETE", "session").then(
    () => askForToken(),
    (error) => toast(error.message, "bad"),
  ),
);
start();
