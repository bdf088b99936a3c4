"""An agent that was given up comes back, at each moment of the manager's dealing with its lost job."""

import pytest

from tunery.v1 import manager_pb2 as pb
from tunery_workers.agents import hub
from tunery_workers.interface import Job, JobState


def report(agents, state):
    request = pb.SyncAgentRequest(name="desk", instance="one", slots=1)
    request.jobs.add(name="old", state=state.value)
    return agents.sync(request)


@pytest.mark.parametrize("moment", range(3), ids=["run is open", "run is closed", "job is cleaned up"])
def test_it_gets_no_job_until_its_old_one_has_ended(moment, monkeypatch):
    monkeypatch.setattr(hub, "LONG_POLL_SECONDS", 0)
    agents, open_jobs = hub.Hub(lambda: None), {"old"}
    report(agents, JobState.RUNNING)
    assert agents.abandon(lambda: open_jobs) == {"desk"}
    agents.drop("desk", "silent")

    steps = [open_jobs.clear, lambda: agents.clean_up("old")]
    steps.insert(moment, lambda: report(agents, JobState.RUNNING))
    for step in steps:
        step()
        assert agents.abandon(lambda: open_jobs) == set()

    # It is now a job with no run, which the manager cancels and then cleans up.
    assert agents.statuses()["old"].state == JobState.RUNNING
    agents.cancel("old")
    assert report(agents, JobState.RUNNING).cancel == ["old"]
    report(agents, JobState.STOPPED)
    assert agents.abandon(lambda: open_jobs) == {"desk"}
    agents.clean_up("old")
    assert report(agents, JobState.STOPPED).clean_up == ["old"]


def test_an_order_whose_run_has_ended_meanwhile_is_withdrawn(monkeypatch):
    monkeypatch.setattr(hub, "LONG_POLL_SECONDS", 0)
    agents, call = hub.Hub(lambda: None), pb.SyncAgentRequest(name="a", instance="1", slots=1)
    agents.sync(call)
    assert agents.start(Job(name="late", command=("true",), outputs="s/1", machine="a"), {})
    assert agents.abandon(list) == {"a"}
    assert (list(agents.sync(call).start), agents.statuses()) == ([], {})


def test_outputs_in_a_shared_folder_are_deleted_by_the_next_agent_that_calls(monkeypatch):
    monkeypatch.setattr(hub, "LONG_POLL_SECONDS", 0)
    agents = hub.Hub(lambda: None, "/shared")
    agents.delete_outputs("s/1")
    first, second = (agents.sync(pb.SyncAgentRequest(name=name, instance="1")) for name in "ab")
    assert (first.shared_folder, first.delete_outputs, second.delete_outputs) == ("/shared", ["s/1"], [])
