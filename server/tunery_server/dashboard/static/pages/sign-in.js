import { send } from "../api.js";
import { fill, h } from "../dom.js";

export function signInPage(root, why, onSignedIn) {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const problem = h("p.problem", { role: "alert" }, why);
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await send("POST", "session", { token: token.value.trim() });
      onSignedIn();
    } catch (error) {
      fill(problem, error.code === "UNAUTHENTICATED" ? "That is not this manager's token." : error.message);
      token.select();
    }
  }
  const help = [
    ["The token is in the file ", h("code", "token"), " under the manager's ", h("code", "TUNERY_HOME"), ". "],
    ["Or run ", h("code", "tunery dashboard"), ", which opens a link that signs you in."],
  ];
  // A password manager files the token under this name.
  const user = h("input", { value: "tunery", autocomplete: "username", hidden: true });
  const fields = [user, h("label.field", "Token", token), problem, h("button.primary", "Sign in")];
  root.append(h("form.card.sign-in", { onsubmit }, h("h1", "Sign in"), h("p.muted", help), fields));
  token.focus();
}
