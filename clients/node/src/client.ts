import { Connection, type Target } from "./connection.js";
import { TuneryError } from "./errors.js";
import type * as v1 from "./generated.js";
import { Study } from "./study.js";
import type { Tls } from "./tls.js";
import type { Trial } from "./trial.js";

/** The proto's `StudySpec`, with three of a study file's short forms. Durations are seconds. */
export interface Spec extends Omit<v1.StudySpecInput, "algorithm" | "early_stopping"> {
  objective?: v1.ObjectiveInput;
  algorithm?: string | v1.AlgorithmInput;
  early_stopping?: string | v1.EarlyStoppingInput;
}

export interface ConnectOptions {
  /** Default: `TUNERY_TOKEN` or, for a loopback address, the file `token` in `TUNERY_HOME`. */
  token?: string;
  /** How many seconds a call waits for a manager that has gone away. Default: 60. */
  patience?: number;
  /** Asks for TLS, as an address that starts with `tls://` does. */
  tls?: Tls;
}

const DEFAULT_PORT = 6789;
const FIRST_PATIENCE = 4;
const RELEASE_PATIENCE = 2;

/** Reaches the manager at `address`, else at `TUNERY_ADDRESS`, else at 127.0.0.1:6789. Commas part those of one database. */
export async function connect(address?: string | string[], { token, patience = 60, tls }: ConnectOptions = {}): Promise<Client> {
  const given = (String(address ?? "") || process.env.TUNERY_ADDRESS || "127.0.0.1").replace(/,\s*$/, "");
  const connection = new Connection(given.split(",").map((each) => target(each.trim(), tls)), token, patience);
  try {
    await connection.call("ListStudies", { page_size: 1 }, Math.min(patience, FIRST_PATIENCE));
  } catch (error) {
    // A trial's own token may not list studies, but the manager has answered.
    if (!(error instanceof TuneryError && error.code === "PERMISSION_DENIED")) {
      connection.close();
      throw error;
    }
  }
  return new Client(connection);
}

function target(given: string, tls?: Tls): Target {
  const [, scheme, host, port = DEFAULT_PORT] = /^(tls:\/\/)?(\[[\da-f:.]+\]|[\w.-]*[a-z.][\w.-]*)(?::(\d{1,5}))?$/i.exec(given) ?? [];
  if (!host) throw new TuneryError("INVALID_ARGUMENT", `the address must be HOST:PORT, as in 127.0.0.1:${DEFAULT_PORT}, or tls://HOST:PORT`);
  const reached = `${["0.0.0.0", "[::]"].includes(host) ? "127.0.0.1" : host}:${port}`;
  return { address: reached, tls: tls ?? (scheme ? {} : undefined) };
}

export class Client {
  readonly #connection: Connection;
  readonly #leased = new Set<Trial>();

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Returns a study of that name if its spec is the same; otherwise `ALREADY_EXISTS` says what differs. */
  async createStudy({ objective, algorithm, early_stopping, ...rest }: Spec): Promise<Study> {
    if (objective && rest.objectives) throw new TuneryError("INVALID_ARGUMENT", "give `objective` or `objectives`, not both");
    const named = <T>(section: string | T) => (typeof section === "string" ? { name: section } : section);
    const objectives = objective ? [objective] : rest.objectives;
    const spec = { ...rest, objectives, algorithm: named(algorithm), early_stopping: named(early_stopping) };
    const { study, warnings } = await this.call("CreateStudy", { spec });
    for (const warning of warnings) process.emitWarning(warning, "TuneryWarning");
    return this.#study(study!);
  }

  async getStudy(name: string): Promise<Study> {
    return this.#study((await this.call("GetStudy", { study: name })).study!);
  }

  /** Oldest first. */
  async listStudies(): Promise<Study[]> {
    const found: Study[] = [];
    let page_token = "";
    do {
      const page = await this.call("ListStudies", { page_token });
      found.push(...page.studies.map((study) => this.#study(study)));
      page_token = page.next_page_token;
    } while (page_token);
    return found;
  }

  /** Any RPC with one reply. A write gets a request id, and so happens once however often it is retried. */
  call<M extends keyof v1.Calls>(method: M, request: v1.Calls[M]["request"]): Promise<v1.Calls[M]["reply"]> {
    return this.#connection.call(method, request);
  }

  /** Any RPC with a stream of replies. */
  stream<M extends keyof v1.Streams>(method: M, request: v1.Streams[M]["request"]): AsyncGenerator<v1.Streams[M]["reply"]> {
    return this.#connection.stream(method, request);
  }

  /** Unfinished trials under a lease go to the next caller, but for those that a client id will ask for. */
  async close(): Promise<void> {
    const unclaimed = [...this.#leased].filter((trial) => !trial.client_id);
    await Promise.allSettled(unclaimed.map((trial) => trial.release(RELEASE_PATIENCE)));
    this.#connection.close();
  }

  #study(study: v1.Study): Study {
    return new Study(this.#connection, this.#leased, study.name);
  }
}
