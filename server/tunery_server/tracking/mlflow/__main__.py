"""Answers each `Request` on its standard input with a `Reply`, and ends at once when that input does."""

import os
import queue
import sys
import threading

from tunery_server.tracking.messages import Failure, Reply, Request, Run


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # MLflow prints.
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(requests,), daemon=True).start()

    from mlflow.exceptions import MlflowException

    from tunery_server.tracking.mlflow.private_store import UnreadableStoreError, copy_store
    from tunery_server.tracking.mlflow.tracker import Tracker

    tracker = Tracker(os.environ["MLFLOW_TRACKING_URI"])

    def answer(request: Request) -> Reply:
        if request.forget:
            tracker.forget()
        try:
            if isinstance(request.item, Run):
                return Reply(url=tracker.put(request.item))
            copy_store(tracker, request.item)
            return Reply()
        except Exception as error:
            tracker.forget()
            is_invalid = isinstance(error, MlflowException) and error.error_code == "INVALID_PARAMETER_VALUE"
            is_rejected = is_invalid or isinstance(error, UnreadableStoreError)
            reason = str(error) or type(error).__name__
            return Reply(failure=Failure.REJECTED if is_rejected else Failure.UNAVAILABLE, reason=reason)

    while True:
        request = Request.model_validate_json(requests.get())
        # It may have been for a run that someone has deleted since, which the second try makes again.
        if (reply := answer(request)).failure is Failure.REJECTED:
            reply = answer(request)
        print(reply.model_dump_json(), file=replies, flush=True)


def _read(requests: queue.SimpleQueue[str]) -> None:
    for line in sys.stdin.buffer:
        requests.put(line.decode())
    # The manager is gone, and the next one must be the only writer.
    os._exit(0)


if __name__ == "__main__":
    main()
