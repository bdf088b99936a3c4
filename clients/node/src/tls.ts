// Certificates and keys, and why a handshake fails.
import { readFileSync } from "node:fs";
import * as grpc from "@grpc/grpc-js";
import { TuneryError } from "./errors.js";

/** Each is the path of a PEM file, or its text. Default: `TUNERY_TLS_CA`, `TUNERY_TLS_CERT` and `TUNERY_TLS_KEY`. */
export interface Tls {
  /** Whom to trust. With none, the public authorities. */
  ca?: string;
  /** The client's own certificate, for a manager that asks for one. */
  cert?: string;
  key?: string;
}

export function credentials(tls?: Tls): grpc.ChannelCredentials {
  if (!tls) return grpc.credentials.createInsecure();
  const [ca, key, cert] = [read(tls, "ca"), read(tls, "key"), read(tls, "cert")];
  try {
    return grpc.credentials.createSsl(ca, key, cert);
  } catch (error) {
    throw new TuneryError("INVALID_ARGUMENT", `the client's certificate and key cannot be used: ${(error as Error).message}`);
  }
}

/** Why waiting will not help, if gRPC's account shows that. */
export function mismatch(details: string): string | undefined {
  if (!details.startsWith("No connection established")) return undefined;
  if (/wrong version number|packet length too long/i.test(details)) return "it does not speak TLS; leave out tls://";
  if (/altnames|cert's CN/.test(details)) return "its certificate is for another name";
  if (/certificate has expired/.test(details)) return "its certificate has expired";
  if (/self.signed|unable to (verify|get)/.test(details)) return "its certificate is not trusted; set TUNERY_TLS_CA";
  return undefined;
}

function read(tls: Tls, part: keyof Tls): Buffer | null {
  const variable = `TUNERY_TLS_${part.toUpperCase()}`;
  const [name, source] = tls[part] ? [`tls.${part}`, tls[part]] : [variable, process.env[variable]?.trim()];
  if (!source) return null;
  let text = source;
  try {
    if (!source.includes("-----")) text = readFileSync(source, "utf8");
  } catch (error) {
    throw new TuneryError("INVALID_ARGUMENT", `${name}: cannot read the file (${(error as NodeJS.ErrnoException).code})`);
  }
  // A job's variable is one line, with spaces for the line breaks.
  const blocks = [...text.matchAll(/(-----BEGIN [A-Z ]+-----)([\w+/=\s]+)(-----END [A-Z ]+-----)/g)];
  if (!blocks.length) throw new TuneryError("INVALID_ARGUMENT", `${name}: it is not in PEM form`);
  return Buffer.from(blocks.flatMap(([, begin, body, end]) => [begin, ...body!.trim().split(/\s+/), end]).join("\n"));
}
