"""A manager's replies, made without one, for a study that minimises `loss`."""

from tunery.replies import StudyStatus, TrialState, TrialStatus
from tunery.v1 import resources_pb2 as pb


def study_status(budget=None, **fields):
    spec = {"objectives": [{"metric": "loss", "goal": "GOAL_MINIMIZE"}], "budget": budget}
    return StudyStatus.of(pb.Study(name="s", state=pb.STUDY_STATE_ACTIVE, spec=spec, **fields))


def trial_status(number, loss, estimate=None, *, state="succeeded", **fields):
    """`estimate` is its mean, error and count."""
    metrics = {} if loss is None else {"loss": loss}
    estimates = {"loss": dict(zip(("mean", "error", "count"), estimate, strict=True))} if estimate else {}
    trial = pb.Trial(number=number, state=TrialState(state).number, metrics=metrics, estimate=estimates, **fields)
    return TrialStatus(["loss"], trial)
