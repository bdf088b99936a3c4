"""The right that each method of `ManagerService` takes.

A method that runs anything also holds its caller to their workers, through `Call.caller`.
"""

import enum

from tunery_server.api.auth.caller import Role


class Right(enum.Flag):
    READ = enum.auto()
    CREATE = enum.auto()
    """To make a study. Where the name is taken, that study must be the caller's."""
    OWN = enum.auto()
    """To act on the request's `study`, if it is the caller's."""
    REPORT = enum.auto()
    """For a run's token, on its own trial."""
    SERVE = enum.auto()
    """To be an agent of the request's `worker`."""
    ADMINISTER = enum.auto()


HELD = {
    Role.VIEWER: Right.READ,
    Role.USER: Right.READ | Right.CREATE | Right.OWN,
    Role.ADMIN: ~Right(0),
    Role.AGENT: Right.SERVE,
    Role.TRIAL: Right.REPORT,
}

NEEDED = {
    "CreateStudy": Right.CREATE,
    "ApplyStudy": Right.CREATE,
    "PreviewStudy": Right.CREATE,
    "GetStudy": Right.READ | Right.REPORT,
    "ListStudies": Right.READ,
    "UpdateStudy": Right.OWN,
    "PauseStudy": Right.OWN,
    "ResumeStudy": Right.OWN,
    "ConfirmStudy": Right.OWN,
    "StopStudy": Right.OWN,
    "DeleteStudy": Right.OWN,
    "WatchStudy": Right.READ,
    "GetSuggestion": Right.OWN,
    "RenewLease": Right.OWN,
    "CreateTrial": Right.OWN,
    "RunTrial": Right.OWN,
    "RegisterRun": Right.OWN,
    "ReportMetrics": Right.OWN | Right.REPORT,
    "CompleteTrial": Right.OWN | Right.REPORT,
    "CompleteTrials": Right.OWN,
    "UpdateTrial": Right.OWN,
    "StopTrial": Right.OWN,
    "RetryTrial": Right.OWN,
    "GetTrial": Right.READ | Right.REPORT,
    "ListTrials": Right.READ,
    "ListBestTrials": Right.READ,
    "GetMetrics": Right.READ,
    "GetCurves": Right.READ,
    "GetImportance": Right.READ,
    "PredictBest": Right.READ,
    "GetSummary": Right.READ,
    "CompareStudies": Right.READ,
    "GetCommand": Right.READ,
    "GetConfig": Right.READ,
    "StreamLogs": Right.READ,
    # It reads files on a worker, and may start a Pod there.
    "FetchOutputs": Right.OWN,
    "OpenDashboard": Right.READ,
    "StartTensorBoard": Right.OWN,
    "StopTensorBoard": Right.OWN,
    "CheckDirectory": Right.CREATE,
    "UploadDirectory": Right.CREATE,
    "ListWorkers": Right.READ,
    "SyncAgent": Right.SERVE,
    "DownloadDirectory": Right.SERVE,
    "SendOutputs": Right.SERVE,
    "CreateToken": Right.ADMINISTER,
    "ListTokens": Right.ADMINISTER,
    "RevokeToken": Right.ADMINISTER,
}
"""Any one of a method's rights will do."""


def right_for(role: Role, method: str) -> Right:
    """The right by which this role calls it, if any. One that the table lacks is closed to all but admins."""
    return HELD[role] & NEEDED.get(method, Right.ADMINISTER)
