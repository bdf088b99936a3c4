// Signs in, and shows the page that the address names.

import { caller, read, retrying, send } from "./api.js";
import { monitorConnection } from "./connection.js";
import { comparePage } from "./pages/compare.js";
import { createPage } from "./pages/create.js";
import { editPage } from "./pages/edit.js";
import { signInPage } from "./pages/sign-in.js";
import { studiesPage } from "./pages/studies.js";
import { studyPage } from "./pages/study.js";
import { trialPage } from "./pages/trial.js";
import { workersPage } from "./pages/workers.js";
import { fill, h } from "./dom.js";
import { restoreScroll, saveScroll } from "./scroll.js";
import { Feed } from "./study/feed.js";
import { empty, toast } from "./widgets.js";

const main = document.querySelector("main");
const signOut = document.getElementById("sign-out");
const whoIsIn = document.getElementById("caller");
let signedIn = false;
let isAskingForToken = false;
let leaving = new AbortController();
/** Kept while the user moves within one study, so that its trials are fetched once. */
let feed = null;

function show(title, page) {
  leaving.abort();
  leaving = new AbortController();
  document.title = `${title} · tunery`;
  document.getElementById("tooltip").hidden = true;
  document.querySelector("dialog")?.close();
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
  saveScroll();
  // On a phone the tabs are far down, and stay in place from one to the next.
  const top = !isTrial && feed?.name === name && main.querySelector(".tabs") ? scrollY : 0;
  watch(section === "studies" ? name : null);
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = (link.hash === "#/workers") === (section === "workers") ? "page" : null;
  }
  if (feed && isTrial) show(`Trial ${number} · ${name}`, (...page) => trialPage(...page, feed, Number(number)));
  else if (feed && tab === "edit") show(`Edit · ${name}`, (...page) => editPage(...page, feed));
  else if (feed) show(name, (...page) => studyPage(...page, feed, tab));
  else if (section === "compare") show("Compare", (...page) => comparePage(...page, routeParts().slice(1)));
  else if (section === "workers") show("Workers", workersPage);
  else if (section === "new") show("New study", createPage);
  else if (section === "" || section === "studies") show("Studies", studiesPage);
  else show("Not found", () => main.append(empty("There is no such page", h("a", { href: "#/" }, "See the studies"))));
  restoreScroll(top, leaving.signal);
}

function askForToken(why) {
  [signedIn, isAskingForToken] = [false, true];
  signOut.hidden = whoIsIn.hidden = true;
  watch(null);
  show("Sign in", () => signInPage(main, why, enter));
}

async function enter(why) {
  try {
    const { auth, name, role } = JSON.parse(await read("session"));
    Object.assign(caller, { name, role });
    signOut.hidden = whoIsIn.hidden = !auth;
    whoIsIn.title = `Signed in as ${name} (${role})`;
    fill(whoIsIn, h("span.wide", "Signed in as "), h("strong", name), name !== role && h("span.wide", ` (${role})`));
  } catch {
    return askForToken(why);
  }
  [signedIn, isAskingForToken] = [true, false];
  route();
}

async function start() {
  monitorConnection(() => !isAskingForToken);
  const ticket = new URLSearchParams(location.search).get("ticket");
  if (ticket === null) return enter();
  history.replaceState(null, "", location.pathname + location.hash);
  await retrying(() => send("POST", "session", { ticket })).then(
    () => enter(),
    () => enter("That link has been used, or is too old."),
  );
}

addEventListener("hashchange", route);
addEventListener("signed-out", () => signedIn && askForToken("Your session has ended, or its token has been revoked."));
signOut.addEventListener("click", () =>
  send("DELETE", "session").then(
    () => askForToken(),
    (error) => toast(error.message, "bad"),
  ),
);
start();
