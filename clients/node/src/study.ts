import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "./connection.js";
import type * as v1 from "./generated.js";
import { type Metrics, Trial } from "./trial.js";

export interface SuggestOptions {
  /** Seconds; default 30. It is renewed while the event loop runs. With `null`, a trial may take any time. */
  lease?: number | null;
  /** A caller that gives an id gets its unfinished trial back. */
  clientId?: string;
  /** Default true: with nothing else left, wait while other clients hold leased trials, since those may come back. */
  waitForLeases?: boolean;
}

const PAUSE_INTERVAL = 250;
const LONGEST_LEASE_INTERVAL = 2000;
const PAGE_SIZE = 1000;

/** Every method asks the manager. */
export class Study {
  readonly #connection: Connection;
  readonly #leased: Set<Trial>;

  /** @internal */
  constructor(connection: Connection, leased: Set<Trial>, readonly name: string) {
    this.#connection = connection;
    this.#leased = leased;
  }

  async status(): Promise<v1.Study> {
    return (await this.#connection.call("GetStudy", { study: this.name })).study!;
  }

  /** The next trial to run, or `undefined` once there is nothing more to try. Waits while the study is paused. */
  async suggest(options: SuggestOptions = {}): Promise<Trial | undefined> {
    return (await this.suggestMany(1, options))[0];
  }

  /** As `suggest`. Fewer than `count` come where the budget or the space ends. */
  async suggestMany(count: number, { lease = 30, clientId, waitForLeases = true }: SuggestOptions = {}): Promise<Trial[]> {
    const request = { study: this.name, count, lease: lease ?? undefined, client_id: clientId };
    const start = performance.now();
    while (count !== 0) {
      const { trials, study_state, leased_trials } = await this.#connection.call("GetSuggestion", request);
      if (trials.length) return trials.map((trial) => this.#trial(trial, lease));
      if (study_state === "paused") {
        while ((await this.status()).state === "paused") await sleep(PAUSE_INTERVAL);
        continue;
      }
      // Only a client that holds nothing waits, so no two can wait for each other.
      if (!leased_trials.length || !waitForLeases || this.#leased.size) break;
      await sleep(Math.min(20 + (performance.now() - start) / 4, LONGEST_LEASE_INTERVAL));
    }
    return [];
  }

  /** A known result or, without `metrics`, a point to try next. */
  async addTrial(parameters: Record<string, v1.Value>, metrics?: Metrics): Promise<Trial> {
    return this.#trial((await this.#connection.call("CreateTrial", { study: this.name, parameters, metrics })).trial!);
  }

  async getTrial(number: number): Promise<Trial> {
    return this.#trial((await this.#connection.call("GetTrial", { study: this.name, trial: number })).trial!);
  }

  listTrials(...states: v1.TrialState[]): Promise<Trial[]> {
    return this.#pages("ListTrials", { states });
  }

  /** With several objectives, the best on the first. */
  async bestTrial(): Promise<Trial | undefined> {
    const [best] = (await this.#connection.call("ListBestTrials", { study: this.name, page_size: 1 })).trials;
    return best && this.#trial(best);
  }

  /** The Pareto set. */
  bestTrials(): Promise<Trial[]> {
    return this.#pages("ListBestTrials", {});
  }

  /** Resolves when the study has ended and its jobs are gone. */
  async wait(): Promise<v1.Study> {
    let last: v1.Study | undefined;
    for await (const { study } of this.#connection.stream("WatchStudy", { study: this.name, omit_trials: true })) last = study;
    return last!;
  }

  async #pages(method: "ListTrials" | "ListBestTrials", filter: v1.ListTrialsRequestInput): Promise<Trial[]> {
    const found: Trial[] = [];
    let page_token = "";
    do {
      const page = await this.#connection.call(method, { ...filter, study: this.name, page_size: PAGE_SIZE, page_token });
      found.push(...page.trials.map((trial) => this.#trial(trial)));
      page_token = page.next_page_token;
    } while (page_token);
    return found;
  }

  #trial(trial: v1.Trial, lease?: number | null): Trial {
    return new Trial(this.#connection, this.#leased, trial, lease);
  }
}
