export { type Client, connect, type ConnectOptions, type Spec } from "./client.js";
export { TuneryError } from "./errors.js";
export type * as v1 from "./generated.js";
export type { Value } from "./generated.js";
export type { Study, SuggestOptions } from "./study.js";
export type { Tls } from "./tls.js";
export type { Metrics, Trial } from "./trial.js";
