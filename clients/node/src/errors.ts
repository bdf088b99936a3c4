import type { status } from "@grpc/grpc-js";

/** Says what happened, to what, and what to do about it. */
export class TuneryError extends Error {
  override name = "TuneryError";

  /** @param code The gRPC status, such as `NOT_FOUND`. */
  constructor(readonly code: keyof typeof status, message: string) {
    super(message);
  }
}
