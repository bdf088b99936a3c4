import type { Connection } from "./connection.js";
import { TuneryError } from "./errors.js";
import type * as v1 from "./generated.js";

export type Metrics = Record<string, number>;

const RENEWALS_A_LEASE = 4;
const LONGEST_GAP = 3600;

/** The fields are as the manager last gave them: each call renews them. */
export interface Trial extends Readonly<v1.Trial> {}

export class Trial {
  readonly #connection: Connection;
  readonly #key: { study: string; study_uid: string; trial: number };
  /** Its own run's number, so that its writes are refused once the trial has gone to another. */
  readonly #run: number;
  readonly #leased: Set<Trial>;
  #timer?: NodeJS.Timeout;

  /** @internal */
  constructor(connection: Connection, leased: Set<Trial>, trial: v1.Trial, lease?: number | null) {
    this.#connection = connection;
    this.#leased = leased;
    this.#key = { study: trial.study, study_uid: trial.study_uid, trial: trial.number };
    this.#run = lease === undefined ? 0 : trial.run;
    this.#take(trial);
    if (lease) {
      leased.add(this);
      this.#renewLater(Math.min(lease / RENEWALS_A_LEASE, LONGEST_GAP));
    }
  }

  /** Stores the metrics at this step. Resolves to whether the trial should stop. */
  async report(metrics: Metrics, step?: number): Promise<boolean> {
    const reply = await this.#connection.call("ReportMetrics", { ...this.#key, run: this.#run, reports: [{ metrics, step }] });
    this.#take(reply.trial!);
    return reply.should_stop;
  }

  /** Ends the trial with these final values, or with those reported last. */
  complete(metrics: Metrics = {}): Promise<void> {
    return this.#end({ metrics });
  }

  fail(reason: unknown = ""): Promise<void> {
    return this.#end({ state: "failed", message: String(reason) });
  }

  /** Ends the trial as one whose parameters cannot work. It does not count toward `max_failed`. */
  infeasible(reason = ""): Promise<void> {
    return this.#end({ state: "infeasible", message: reason });
  }

  /** Gives the trial back unfinished, for the next caller. `patience` is in seconds. */
  async release(patience?: number): Promise<void> {
    this.#letGo();
    this.#take((await this.#connection.call("RenewLease", { ...this.#key, run: this.#run, release: true }, patience)).trial!);
  }

  async refresh(): Promise<this> {
    this.#take((await this.#connection.call("GetTrial", this.#key)).trial!);
    return this;
  }

  async #end(result: v1.CompleteTrialRequestInput): Promise<void> {
    this.#take((await this.#connection.call("CompleteTrial", { ...this.#key, run: this.#run, ...result })).trial!);
  }

  #take(trial: v1.Trial): void {
    Object.assign(this, { step: undefined, start_time: undefined, end_time: undefined }, trial);
    if (trial.state !== "running") this.#letGo();
  }

  #renewLater(seconds: number): void {
    const renew = async () => {
      try {
        const { trial } = await this.#connection.call("RenewLease", { ...this.#key, run: this.#run }, seconds);
        if (trial!.state !== "running" || trial!.has_job) this.#letGo();
      } catch (error) {
        // The trial's own next call says what happened.
        if (!(error instanceof TuneryError && error.code === "UNAVAILABLE")) this.#letGo();
      }
    };
    this.#timer = setInterval(renew, seconds * 1e3).unref();
  }

  #letGo(): void {
    clearInterval(this.#timer);
    this.#leased.delete(this);
  }
}
