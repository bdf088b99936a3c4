"""The one error that the parts of this kind tell apart among themselves."""

from tunery_workers.interface import WorkerError


class RejectedError(WorkerError):
    """Azure has answered, with a 4xx that repeating the request will not mend."""

    def __init__(self, problem: str, status: int) -> None:
        super().__init__(problem)
        self.status = status
