import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { TuneryError } from "./errors.js";

export function isLoopback(address: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\]):\d+$/i.test(address);
}

/** The token file is shown to no other host. It is read late, since a new manager may still be making it. */
export function findToken(address: string, given?: string): string {
  const token = (given || process.env.TUNERY_TOKEN || (isLoopback(address) ? readTokenFile() : "")).trim();
  if (!/^[ -~]*$/.test(token)) {
    throw new TuneryError("INVALID_ARGUMENT", "the token has a line break or a character that is not ASCII; copy it again");
  }
  return token;
}

function readTokenFile(): string {
  const data = process.env.XDG_DATA_HOME || join(homedir(), process.platform === "darwin" ? "Library/Application Support" : ".local/share");
  const home = process.env.TUNERY_HOME?.replace(/^~(?=$|\/)/, homedir) || join(data, "tunery");
  try {
    return readFileSync(join(home, "token"), "utf8");
  } catch {
    // The manager may ask for none, and otherwise says what is missing.
    return "";
  }
}
