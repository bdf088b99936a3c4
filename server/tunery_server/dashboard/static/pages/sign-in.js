import { send } from "../api.js";
import { h } from "../dom.js";
import { form } from "../widgets.js";

export function signInPage(root, why, onSignedIn) {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  async function submit() {
    await send("POST", "session", { token: token.value.trim() }).catch((error) => {
      token.select();
      if (error.code !== "UNAUTHENTICATED") throw error;
      throw new Error("That is not this manager's token, or it has been revoked.");
    });
    await onSignedIn();
  }
  const help = [
    ["Give the token that an admin made for you, or the one in the file ", h("code", "token")],
    [" under the manager's ", h("code", "TUNERY_HOME"), ". "],
    ["Or run ", h("code", "tunery dashboard"), ", which opens a link that signs you in."],
  ];
  // A password manager files the token under this name.
  const user = h("input", { value: "tunery", autocomplete: "username", hidden: true });
  const body = [h("h1", "Sign in"), h("p.muted", help), user, h("label.field", "Token", token)];
  root.append(form(".card.sign-in", submit, body, [h("button.primary", "Sign in")], why));
  token.focus();
}
