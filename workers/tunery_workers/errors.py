"""What a worker raises. The class tells the manager what to do next. No text may hold a secret."""


class WorkerError(Exception):
    """The platform cannot be reached, or its quota is full. The manager says so, and tries again."""


class RefusedError(WorkerError):
    """The job can never work as it is. `setting` names the part of the study's `run` section to blame."""

    def __init__(self, problem: str, setting: str = "") -> None:
        super().__init__(problem)
        self.setting = setting


class PendingError(WorkerError):
    """Nothing is wrong, but the call cannot be finished yet. The manager shows the text, and soon calls again."""


class DiskFullError(WorkerError):
    """The job cannot start until a disk has room."""


class SettingsError(WorkerError):
    """The worker's own settings cannot work. A new study is refused; one that is under way waits for the mend."""


class RateLimitedError(WorkerError):
    """The platform has asked for a pause. Nothing has failed, and the caller must only wait."""
