// One study and its trials, kept up to date from WatchStudy.

import { follow, list, pause } from "../api.js";

const SILENCE = 20000;
const PAUSE_AFTER_END = 3000;
const SHORTEST_GAP = 250;
/** A load that has waited out an outage says nothing of what loads cost. */
const LONGEST_REST = 15000;

export class Feed extends EventTarget {
  study = null;
  /** By number, with no gaps once `loaded`. */
  trials = [];
  loaded = false;
  /** The numbers of the best trials, as the manager names them. */
  best = new Set();
  /** Why the results may not compare. */
  warnings = [];
  /** Rises when there is something new to plot. */
  version = 0;
  /** Rises when a trial ends, or one that has ended is corrected. */
  endings = 0;
  error = null;

  #closing = new AbortController();
  #byNumber = [];
  #timer = null;
  #announced = -Infinity;
  #wake = () => {};
  /** The study's revision when the stream last spoke. */
  #revision = 0;
  #frontIsStale = true;
  #loadingFront = false;
  /** The study's noise when the stream last spoke. Every estimate rests on it. */
  #noise = null;
  #estimatesAreStale = false;
  #loadingEstimates = false;

  constructor(name) {
    super();
    this.name = name;
    this.#run().catch((error) => {
      this.error = error;
      this.#announce();
    });
  }

  close() {
    this.#closing.abort();
  }

  /** Calls the listener now, and after each change. */
  listen(listener, signal) {
    this.addEventListener("change", listener, { signal });
    listener();
  }

  trial(number) {
    return this.#byNumber[number];
  }

  /** Takes the study from an action's reply, which may come before the stream's. */
  take(study) {
    this.study = study;
    // At once, so that the button that was pressed does not outlast its action.
    this.dispatchEvent(new Event("change"));
    this.#wake();
  }

  async #run() {
    const request = { study: this.name, omit_same_spec: true };
    for (;;) {
      await follow("WatchStudy", request, this.#closing.signal, (reply) => this.#receive(reply), SILENCE);
      // The stream ends with the study, which anyone may reopen.
      await new Promise((wake) => pause(PAUSE_AFTER_END).then((this.#wake = wake)));
    }
  }

  #receive({ study, trials, more }) {
    if (!study.spec && study.revision !== this.study.revision) study = this.study; // An action's reply was newer.
    study.spec ??= this.study.spec;
    const isRevised = study.revision !== this.#revision;
    this.#revision = study.revision;
    if (trials.length || isRevised) this.version++;
    this.#frontIsStale ||= isRevised;
    this.study = study;
    const noise = JSON.stringify(Object.entries(study.noise).sort());
    if (noise !== (this.#noise ?? noise)) this.#estimatesAreStale = this.#frontIsStale = true;
    this.#noise = noise;
    // A new result also moves its point's other trials and, under noise, how far the leaders are corrected for luck.
    const isNoisy = Object.values(study.noise).some((each) => each > 0);
    this.#estimatesAreStale ||= this.loaded && trials.some((trial) => hasEnded(trial) && (isNoisy || trial.repeat_of));
    for (const trial of trials) {
      this.#frontIsStale ||= hasEnded(trial) || this.best.has(trial.number);
      if (hasEnded(trial)) this.endings++;
      this.#byNumber[trial.number] = trial;
    }
    if (trials.length) this.trials = this.#byNumber.filter(Boolean);
    if (study.spec.objectives.length === 1) {
      this.best = new Set([study.best_trial].filter(Boolean));
      this.loaded ||= !more;
    }
    if (!more && (study.spec.objectives.length > 1 || study.revision > 1)) this.#loadFront();
    if (!more) this.#loadEstimates();
    this.#announce();
  }

  /** The stream sends no trial again whose estimate alone has changed. */
  async #loadEstimates() {
    if (!this.#estimatesAreStale || this.#loadingEstimates || this.#closing.signal.aborted) return;
    [this.#estimatesAreStale, this.#loadingEstimates] = [false, true];
    const [start, before] = [performance.now(), [...this.#byNumber]];
    try {
      for (const { number, estimate } of await list("ListTrials", { study: this.name }, "trials", this.#closing.signal)) {
        // What the stream has sent meanwhile may be newer.
        const held = this.#byNumber[number];
        if (held && held === before[number]) this.#byNumber[number] = { ...held, estimate };
      }
      this.trials = this.#byNumber.filter(Boolean);
      this.version++;
      this.#announce();
    } catch {
      this.#estimatesAreStale = true;
    }
    await pause(Math.min(Math.max(1000, 4 * (performance.now() - start)), LONGEST_REST));
    this.#loadingEstimates = false;
    this.#loadEstimates();
  }

  async #loadFront() {
    if (!this.#frontIsStale || this.#loadingFront || this.#closing.signal.aborted) return;
    [this.#frontIsStale, this.#loadingFront] = [false, true];
    try {
      const warnings = [];
      const note = (reply) => warnings.push(...reply.warnings);
      const front = await list("ListBestTrials", { study: this.name }, "trials", this.#closing.signal, note);
      this.warnings = warnings;
      // With one objective the study itself names the best, and sooner.
      if (this.study.spec.objectives.length > 1) this.best = new Set(front.map((trial) => trial.number));
      this.loaded = true;
      this.version++;
      this.#announce();
    } catch {
      this.#frontIsStale = true;
    }
    await pause(1000);
    this.#loadingFront = false;
    this.#loadFront();
  }

  #announce() {
    const gap = this.#announced + SHORTEST_GAP - performance.now();
    this.#timer ??= setTimeout(
      () => {
        this.#timer = null;
        this.dispatchEvent(new Event("change"));
        this.#announced = performance.now();
      },
      Math.max(gap, 0),
    );
  }
}

export const hasEnded = (trial) => trial.state !== "pending" && trial.state !== "running";
