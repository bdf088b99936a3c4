// Calls a manager: each write once, through restarts.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as grpc from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { TuneryError } from "./errors.js";
import { type Calls, descriptor, type Streams } from "./generated.js";
import { toMessage, toPlain } from "./plain.js";
import { credentials, mismatch, type Tls } from "./tls.js";
import { findToken, isLoopback } from "./token.js";

const SERVICE = protobuf.Root.fromJSON(JSON.parse(descriptor)).lookupService("tunery.v1.ManagerService");
SERVICE.root.resolveAll();

const same = (bytes: Buffer) => bytes;

export interface Target {
  address: string;
  tls?: Tls;
}

interface Link {
  address: string;
  channel: grpc.Client;
}

export class Connection {
  /** The one in use comes first. */
  readonly #links: Link[];
  readonly #token?: string;
  #closed = false;

  /** @param patience How many seconds a call waits for a manager that has gone away. */
  constructor(targets: Target[], token: string | undefined, readonly patience: number) {
    this.#token = token;
    const hasChoice = targets.length > 1;
    const open = ({ address, tls }: Target) => new grpc.Client(`dns:///${address}`, credentials(tls), {
      "grpc.max_receive_message_length": -1,
      "grpc.initial_reconnect_backoff_ms": 100,
      "grpc.max_reconnect_backoff_ms": 500,
      // Pings find a manager that vanished without closing its socket.
      "grpc.keepalive_time_ms": hasChoice ? 2000 : 10_000,
      "grpc.keepalive_timeout_ms": hasChoice ? 3000 : 10_000,
      "grpc.enable_http_proxy": Number(!isLoopback(address)),
    });
    this.#links = targets.map((target) => ({ address: target.address, channel: open(target) }));
  }

  async call<M extends keyof Calls>(name: M, request: Calls[M]["request"], patience = this.patience): Promise<Calls[M]["reply"]> {
    const { path, encode, decode } = methodOf(name);
    const bytes = encode(request);
    const outage = new Outage(patience);
    for (;;) {
      const [link, metadata] = await this.#begin(outage);
      try {
        return await new Promise((resolve, reject) => {
          link.channel.makeUnaryRequest(path, same, decode, bytes, metadata, (error, reply) => (error ? reject(error) : resolve(reply)));
        });
      } catch (error) {
        await this.#rideOut(link, error as grpc.ServiceError, outage);
      }
    }
  }

  /** Where the stream breaks, it carries on from the last reply's cursor. One that has none fails. */
  async *stream<M extends keyof Streams>(name: M, request: Streams[M]["request"]): AsyncGenerator<Streams[M]["reply"]> {
    const { path, encode, decode } = methodOf(name);
    let [outage, canResume] = [new Outage(this.patience), true];
    for (;;) {
      const [link, metadata] = await this.#begin(outage);
      const replies = link.channel.makeServerStreamRequest(path, same, decode, encode(request), metadata);
      try {
        for await (const reply of replies) {
          [outage, canResume] = [new Outage(this.patience), "cursor" in reply];
          request = { ...request, cursor: reply.cursor };
          yield reply;
        }
        return;
      } catch (error) {
        await this.#rideOut(link, error as grpc.ServiceError, canResume ? outage : undefined);
      } finally {
        // A cancelled call emits an error, which nothing is reading by now.
        replies.on("error", () => {}).cancel();
      }
    }
  }

  close(): void {
    this.#closed = true;
    for (const link of this.#links) link.channel.close();
  }

  async #begin(outage: Outage): Promise<[Link, grpc.Metadata]> {
    if (this.#closed) throw new TuneryError("FAILED_PRECONDITION", "the client has been closed; connect again");
    const [link, metadata] = [this.#links[0]!, new grpc.Metadata()];
    if (this.#links.length > 1 && (await hangs(link.channel.getChannel()))) {
      await this.#rideOut(link, { code: grpc.status.UNAVAILABLE, details: "no answer" } as grpc.ServiceError, outage);
      return this.#begin(outage);
    }
    metadata.set("authorization", `Bearer ${findToken(link.address, this.#token)}`.trim());
    return [link, metadata];
  }

  /** Returns when the call should be tried again. With no `outage`, that is never. */
  async #rideOut(link: Link, error: grpc.ServiceError, outage?: Outage): Promise<void> {
    if (error.code === undefined) throw error;
    // A connection that breaks during a call is reported under either.
    if (error.code !== grpc.status.UNAVAILABLE && error.code !== grpc.status.CANCELLED) {
      throw new TuneryError(grpc.status[error.code] as TuneryError["code"], error.details);
    }
    const hopeless = mismatch(error.details);
    // Another call may have moved on already.
    if (link === this.#links[0]) this.#links.push(this.#links.shift()!);
    outage?.tried.add(link);
    const isFinal = !outage || (hopeless && this.#links.length === 1);
    if (isFinal || (!(await outage.wait()) && outage.tried.size === this.#links.length)) {
      const isRefused = /ECONNREFUSED/.test(error.details);
      // A manager that closes the connection over a handshake does not say why.
      const isClosed = /Failed to connect|ECONNRESET|certificate required/.test(error.details);
      const guess = isClosed ? "it closed the connection; does it need tls://, or a client certificate?" : error.details;
      const cause = hopeless ?? (isRefused ? "connection refused; is `tunery serve` running there?" : guess);
      throw new TuneryError("UNAVAILABLE", `cannot reach the manager at ${link.address}: ${cause}`);
    }
  }
}

/** A frozen manager's system still accepts connections, and gRPC would wait for its greeting for ever. */
async function hangs(channel: grpc.ChannelInterface): Promise<boolean> {
  const deadline = Date.now() + 3000;
  for (;;) {
    const state = channel.getConnectivityState(true);
    if (state !== grpc.connectivityState.IDLE && state !== grpc.connectivityState.CONNECTING) return false;
    if (await new Promise((resolve) => channel.watchConnectivityState(state, deadline, resolve))) return true;
  }
}

/** Patience counts from the first failure, not from the start of a call that may have been long. */
class Outage {
  readonly tried = new Set<Link>();
  #end?: number;
  #pause = 10;

  constructor(readonly patience: number) {}

  async wait(): Promise<boolean> {
    this.#end ??= performance.now() + this.patience * 1e3;
    if (performance.now() >= this.#end) return false;
    await sleep((this.#pause = Math.min(2 * this.#pause, 250)));
    return true;
  }
}

function methodOf(name: string) {
  const method = SERVICE.methodsArray.find((each) => each.name === name);
  if (!method) throw new TuneryError("INVALID_ARGUMENT", `the manager has no method ${name}`);
  const [input, output] = [method.resolvedRequestType!, method.resolvedResponseType!];
  return {
    path: `/tunery.v1.ManagerService/${name}`,
    encode(request: object): Buffer {
      const message = toMessage(input, request);
      if (input.fields.request_id) message.request_id ||= randomUUID();
      return Buffer.from(input.encode(message).finish());
    },
    decode: (bytes: Buffer): any => toPlain(output, output.decode(bytes)),
  };
}
