import pytest

from tests.rig import spec
from tunery_server.collectors import Cursor
from tunery_server.store.records import TrialState
from tunery_server.studies.repository import Repository
from tunery_server.studies.run_state_machine import EndReason, Outcome
from tunery_server.studies.trials import runs


class Jobs:
    """A study whose jobs are only rows. Each call is one run, which prints a log and ends."""

    def __init__(self, manager, client, **sections):
        self.repository = Repository(manager.database)
        self.study = client.create_study(spec(**{name: each for name, each in sections.items() if name != "run"}))
        if "run" in sections:
            self.study.pause()
            self.study.update(run=sections["run"], budget={"max_trials": 1})

    def lose(self, *logs, seconds=3600, trial=1):
        for log in logs:
            found = self.run(log, EndReason.LOST, seconds, trial)
        return found

    def finish(self, log, trial=1):
        return self.run(log, EndReason.EXITED_WELL, 1, trial)

    def run(self, log, reason, seconds, number):
        """A log of None is a job that never started. The log is read a line at a time."""
        with self.repository.transaction(self.study.name) as transaction:
            if number > transaction.study.total:
                transaction.add_trial({"x": number / 100}, "")
            trial = transaction.trial(number)
            assert trial.state == TrialState.PENDING, trial.message
            run = runs.start(transaction, trial, worker="", host="", outputs=None)
            started, cursor = None if log is None else transaction.now - seconds, Cursor()
            runs.observe(transaction, run, running=log is not None, message="", started=started)
            lines = (log or "").encode().splitlines(keepends=True)
            for line in (*lines, b""):
                is_whole = reason is EndReason.EXITED_WELL
                found = transaction.definition._reader.read("job", cursor, line, final=not line, is_whole=is_whole)
                runs.add_reports(transaction, run, found.reports)
            run.reader_state, run.log_end = cursor.state.dump(), b"".join(lines)
            message = "reached its wall time" if reason is EndReason.LOST else ""
            runs.end(transaction, run, Outcome(reason, message, started=started, ended=transaction.now))
            runs.close(transaction, run)
        return self.study.get_trial(number)


@pytest.fixture
def jobs(manager, client):
    return lambda **sections: Jobs(manager, client, **sections)
