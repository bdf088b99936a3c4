"""The tests that every kind of worker must pass. Subclass `WorkerContract`, and give it a `make_worker` fixture.

Jobs use only POSIX sh and its utilities, and are observed only through the `Worker` interface.
"""

import contextlib
import dataclasses
import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pytest

from tunery.transport.backoff import Backoff
from tunery_workers.interface import (
    MAX_CHUNK,
    Job,
    JobState,
    JobStatus,
    RefusedError,
    Worker,
    WorkerContext,
    WorkerError,
)

T = TypeVar("T")
MakeWorker = Callable[[WorkerContext], Worker[Any]]

LINGER = "echo ready; sleep 600"
AWKWARD = (
    "",
    " two  words ",
    'a b; $(touch x) "q"',
    "it's `id` \\ \\n",
    "$HOME ${HOME} $(HOME) $$ $$(HOME)",
    "${{ inputs.x }} {{ x }} <% $parameters.x %> %s %PATH%",
    "* ? [a] ~ # & | < > !",
    "-n",
    "--flag=a=b",
    "line\nbreak\ttab\n",
    "naïve 学习率 🙂",
    "null",
    "007",
)


class Bench:
    """A worker under test, and the steps that tests are made of. A kind's own tests may use it too."""

    def __init__(
        self, make_worker: MakeWorker, home: Path, patience: float, job_defaults: Mapping[str, Any] | None = None
    ) -> None:
        self._names: list[str] = []
        self.context = WorkerContext(
            name="contract", scope=uuid.uuid4().hex[:12], home=home, open_jobs=self._names.copy
        )
        self.study = f"study{self.context.scope}"
        self._make_worker = make_worker
        self._patience = patience
        self._job_defaults = job_defaults or {}
        self._workers: list[Worker[Any]] = []
        self.worker = self.new_worker()

    def new_worker(self, **context: Any) -> Worker[Any]:
        """Another instance, as another manager would make it. Its jobs are removed after the test."""
        self._workers.append(self._make_worker(dataclasses.replace(self.context, **context)))
        return self._workers[-1]

    def restart(self) -> None:
        self._workers.remove(self.worker)
        self.worker.close()
        self.worker = self.new_worker()

    def job(self, script: str = "true", **fields: Any) -> Job:
        """A job with a name of the greatest length. The script finds its output folder in $OUT."""
        fields = {"name": f"job-{uuid.uuid4().hex}-end", "outputs": f"{self.study}/1", **self._job_defaults, **fields}
        machine = fields.setdefault("machine", next((each.name for each in self.worker.machines() or ()), ""))
        env = {"OUT": self.worker.output_dir_on(machine, fields["outputs"]), **fields.pop("env", {})}
        self._names.append(fields["name"])
        return Job(**{"command": ("sh", "-c", script), "env": env, **fields})

    def start(self, script: str = LINGER, **fields: Any) -> Job:
        """Submits a job, and waits until it is running and has printed `ready`."""
        job = self.job(script, **fields)
        self.worker.submit(job)
        self.until(lambda: self.status(job).state is JobState.RUNNING and b"ready" in self.log(job), "`ready`")
        return job

    def run(self, script: str = "true", **fields: Any) -> tuple[JobStatus, bytes]:
        """Runs a job to its end, and returns its status and log."""
        job = self.job(script, **fields)
        self.worker.submit(job)
        return self.wait(job), self.log(job)

    def status(self, job: Job) -> JobStatus:
        return self.worker.poll()[job.name]

    def wait(self, job: Job) -> JobStatus:
        return self.until(lambda: status if (status := self.status(job)).state.ended else None, "the job to end")

    def log(self, job: Job, cursor: str = "") -> bytes:
        pieces = []
        while (chunk := self.worker.read_log(job.name, cursor)).data:
            assert len(chunk.data) <= MAX_CHUNK
            pieces.append(chunk.data)
            cursor = chunk.cursor
        return b"".join(pieces)

    def until(self, condition: Callable[[], T | None], what: str) -> T:
        deadline, interval = time.monotonic() + self._patience, self.worker.settings.poll_interval
        # A very short interval would keep a core busy through a long wait.
        backoff = Backoff(interval, max(interval, 0.1))
        while not (result := condition()):
            if time.monotonic() > deadline:
                pytest.fail(f"waited {self._patience} seconds for {what}")
            time.sleep(backoff.fail())
        return result

    def close(self) -> None:
        """Leaves nothing on the platform."""
        with contextlib.ExitStack() as steps:
            for worker in self._workers:
                steps.callback(worker.close)
                steps.callback(worker.delete_outputs, self.study)
                steps.callback(self._remove_jobs, worker)

    def _remove_jobs(self, worker: Worker[Any]) -> None:
        names = list(worker.poll())
        for name in names:
            worker.cancel(name)
        self.until(lambda: all(status.state.ended for status in worker.poll().values()), "the jobs to end")
        for name in names:
            worker.clean_up(name)


class WorkerContract:
    """Name the subclass `Test...`, so that pytest collects it."""

    patience: ClassVar[float] = 120
    """Seconds to wait for any one thing, such as a job's way through the queue."""
    job_defaults: ClassVar[Mapping[str, Any]] = {}
    """Fields that every job needs on this platform, such as an `image` that has sh."""
    keeps_outputs: ClassVar[bool] = True
    """Whether an output folder outlives its job."""
    gives_exit_codes: ClassVar[bool] = True
    enforces_timeout: ClassVar[bool] = False
    clock_skew: ClassVar[float] = 60
    """Seconds by which the platform's clock may differ from this machine's."""

    @pytest.fixture
    def make_worker(self) -> MakeWorker:
        """Required: a function from a context to a worker. All that it makes must use the same platform."""
        raise NotImplementedError("give the subclass a `make_worker` fixture")

    @pytest.fixture
    def offered_secret(self) -> tuple[str, str]:
        """Optional: the name and value of a secret that the settings of `make_worker` offer."""
        pytest.skip("the subclass has no `offered_secret` fixture")

    @pytest.fixture
    def unreachable_worker(self) -> Worker[Any]:
        """Optional: a worker whose platform does not answer."""
        pytest.skip("the subclass has no `unreachable_worker` fixture")

    @pytest.fixture
    def bench(self, make_worker: MakeWorker, tmp_path: Path) -> Iterator[Bench]:
        (home := tmp_path / "home").mkdir()
        with contextlib.closing(Bench(make_worker, home, self.patience, self.job_defaults)) as bench:
            yield bench

    @pytest.fixture
    def _kept_outputs(self) -> None:
        if not self.keeps_outputs:
            pytest.skip("this kind keeps no outputs")

    def test_settings_are_of_the_declared_type(self, bench: Bench) -> None:
        assert isinstance(bench.worker.settings, bench.worker.settings_type)

    def test_a_job_that_exits_0_succeeds(self, bench: Bench) -> None:
        before = time.time()
        status, _ = bench.run("exit 0")
        assert status.state is JobState.SUCCEEDED
        assert status.exit_code == (0 if self.gives_exit_codes else None)
        assert status.started is not None
        assert before - self.clock_skew <= status.started <= time.time() + self.clock_skew

    def test_a_job_that_exits_otherwise_fails(self, bench: Bench) -> None:
        status, _ = bench.run("exit 3")
        assert status.state is JobState.FAILED
        assert status.exit_code == (3 if self.gives_exit_codes else None)
        assert "\n" not in status.message

    def test_a_program_that_does_not_exist_fails_and_is_named(self, bench: Bench) -> None:
        status, log = bench.run(command=("no-such-program",))
        assert status.state is JobState.FAILED
        assert "no-such-program" in status.message or b"no-such-program" in log
        assert "\n" not in status.message

    def test_a_job_past_its_timeout_fails(self, bench: Bench) -> None:
        if not self.enforces_timeout:
            pytest.skip("this kind leaves time-outs to the manager")
        status, _ = bench.run(LINGER, timeout=0.2)
        assert status.state is JobState.FAILED
        assert status.message

    def test_arguments_arrive_unchanged(self, bench: Bench) -> None:
        _, log = bench.run(command=("sh", "-c", 'printf "<%s>" "$#" "$@"; echo', "sh", *AWKWARD))
        assert _bracketed(str(len(AWKWARD)), *AWKWARD) in log

    def test_variables_arrive_unchanged(self, bench: Bench) -> None:
        env, private_env = (
            {f"{prefix}_{index}": value for index, value in enumerate(AWKWARD)} for prefix in ("OPEN", "PRIVATE")
        )
        script = 'printf "<%s>" ' + " ".join(f'"${{{name}-unset}}"' for name in env | private_env)
        # Encoded, since a kind may mask what is private.
        _, log = bench.run(f"{script} | od -An -v -tx1", env=env, private_env=private_env)
        assert _bracketed(*AWKWARD, *AWKWARD).hex().encode() in b"".join(log.split())

    def test_the_program_runs_in_its_directory_unless_that_is_refused(self, bench: Bench, tmp_path: Path) -> None:
        (directory := tmp_path / "my project").mkdir()
        (directory / "data.txt").write_text("from the directory\n")
        try:
            bench.worker.check(bench.job(directory=directory))
        except RefusedError as error:
            if error.setting != "directory":
                raise
            pytest.skip("this kind takes no directory")
        assert b"from the directory" in bench.run("cat data.txt", directory=directory)[1]

    @pytest.mark.usefixtures("_kept_outputs")
    def test_a_job_for_many_trials_has_their_output_folders_in_its_own(self, bench: Bench) -> None:
        bench.run('mkdir "$OUT/1" && echo data > "$OUT/1/file"', outputs=bench.study)
        assert b"data" in bench.run('cat "$OUT/file"')[1]

    def test_the_program_runs_where_its_code_is_already(self, bench: Bench) -> None:
        assert b"</usr>" in bench.run('echo "<$(pwd)>"', workdir="/usr")[1]

    def test_check_and_render_have_no_effect_and_suit_any_thread(self, bench: Bench) -> None:
        job, worker = bench.job(), bench.worker

        def ask(_: int) -> tuple[list[str], dict[str, Any], str, list[str]]:
            return worker.check(job), worker.render(job), worker.output_dir(job.outputs), worker.secret_values()

        files = set(bench.context.home.rglob("*"))
        with ThreadPoolExecutor(4) as threads:
            answers = list(threads.map(ask, range(8)))
        assert all(answer == answers[0] for answer in answers)
        warnings, request, _, _ = answers[0]
        assert [str(warning) for warning in warnings] == warnings
        assert json.loads(json.dumps(request, allow_nan=False)) == request
        assert request != worker.render(dataclasses.replace(job, command=("false",)))
        assert set(bench.context.home.rglob("*")) == files
        assert worker.poll() == {}

    def test_private_variables_are_neither_shown_nor_stored(self, bench: Bench) -> None:
        value = uuid.uuid4().hex
        job = bench.start(private_env={"PRIVATE": value})
        # Comparing two requests also catches a value that is there in some encoding.
        assert bench.worker.render(job) == bench.worker.render(dataclasses.replace(job, private_env={"PRIVATE": "x"}))
        assert not _files_holding(value, bench.context.home)

    def test_a_secret_reaches_only_the_job_that_names_it(self, bench: Bench, offered_secret: tuple[str, str]) -> None:
        name, value = offered_secret
        script = f'printf "<%s>\\n" "${{{name}-unset}}"'
        _, log = bench.run(script, secrets=(name,))
        # A kind may mask the value itself.
        assert _bracketed(value) in log or _bracketed(value.replace(value.strip(), "***")) in log
        assert _bracketed("unset") in bench.run(script)[1]

    def test_a_secret_is_neither_shown_nor_stored(self, bench: Bench, offered_secret: tuple[str, str]) -> None:
        name, value = offered_secret
        job = bench.start(secrets=(name,))
        assert json.dumps(value)[1:-1] not in json.dumps(bench.worker.render(job))
        assert not _files_holding(value, bench.context.home)
        if type(bench.worker).secret_values is not Worker.secret_values:
            assert value in bench.worker.secret_values()

    def test_a_secret_that_is_not_on_offer_is_refused(self, bench: Bench) -> None:
        job = bench.job(secrets=("NOT_ON_OFFER",), private_env={"PRIVATE": "private-value"})
        with pytest.raises(RefusedError, match="NOT_ON_OFFER") as refusal:
            bench.worker.check(job)
        assert refusal.value.setting == "secrets"
        assert "private-value" not in str(refusal.value)

    def test_an_unreachable_platform_refuses_nothing(self, bench: Bench, unreachable_worker: Worker[Any]) -> None:
        job = bench.job(private_env={"PRIVATE": "private-value"})
        unreachable_worker.check(job)
        unreachable_worker.render(job)
        unreachable_worker.output_dir(job.outputs)
        unreachable_worker.secret_values()
        for call in (lambda: unreachable_worker.submit(job), unreachable_worker.poll):
            with pytest.raises(WorkerError) as failure:
                call()
            assert not isinstance(failure.value, RefusedError)
            assert "private-value" not in str(failure.value)

    def test_one_poll_reports_every_job_from_its_submission_on(self, bench: Bench) -> None:
        jobs = [bench.job(script) for script in ("true", "false", LINGER)]
        for count, job in enumerate(jobs, 1):
            bench.worker.submit(job)
            assert bench.worker.poll().keys() == {job.name for job in jobs[:count]}
        assert [bench.wait(job).state for job in jobs[:2]] == [JobState.SUCCEEDED, JobState.FAILED]
        assert not bench.status(jobs[2]).state.ended

    @pytest.mark.parametrize("part", ["name", "scope"])
    def test_poll_leaves_out_other_workers_and_scopes(self, bench: Bench, part: str) -> None:
        other = bench.new_worker(**{part: getattr(bench.context, part) + "2"})
        ours, theirs = bench.job(), bench.job()
        bench.worker.submit(ours)
        other.submit(theirs)
        assert bench.worker.poll().keys() == {ours.name}
        assert other.poll().keys() == {theirs.name}

    def test_submitting_again_leaves_the_job_as_it_is(self, bench: Bench) -> None:
        job = bench.start()
        again = dataclasses.replace(job, command=("echo", "second"))
        bench.worker.submit(again)
        assert bench.status(job).state is JobState.RUNNING
        bench.worker.cancel(job.name)
        ended = bench.wait(job)
        bench.new_worker().submit(again)
        assert bench.worker.poll() == {job.name: ended}
        assert b"second" not in bench.log(job)

    def test_managers_that_submit_at_once_start_the_command_once(self, bench: Bench) -> None:
        job = bench.job('echo once >> "$OUT/starts"; cat "$OUT/starts"')
        workers = [bench.new_worker() for _ in range(4)]
        together = threading.Barrier(len(workers))

        def submit(worker: Worker[Any]) -> None:
            together.wait(self.patience)
            worker.submit(job)

        with ThreadPoolExecutor(len(workers)) as threads:
            list(threads.map(submit, workers))
        assert bench.wait(job).state is JobState.SUCCEEDED
        assert bench.worker.poll().keys() == {job.name}
        assert bench.log(job).splitlines().count(b"once") == 1
        if self.keeps_outputs:
            assert bench.run('cat "$OUT/starts"')[1].splitlines().count(b"once") == 1

    def test_a_new_instance_adopts_jobs_in_every_state(self, bench: Bench) -> None:
        failed = bench.job("echo last words; exit 3")
        bench.worker.submit(failed)
        ended = bench.wait(failed)
        running = bench.start()
        started = bench.status(running).started
        assert started is not None
        bench.restart()
        assert bench.status(failed) == ended
        assert b"last words" in bench.log(failed)
        assert (bench.status(running).state, bench.status(running).started) == (JobState.RUNNING, started)
        bench.worker.cancel(running.name)
        bench.restart()
        assert bench.wait(running).state is JobState.CANCELLED

    def test_the_log_holds_both_streams_and_a_last_line_with_no_newline(self, bench: Bench) -> None:
        _, log = bench.run('echo "to $((1 + 0))"; echo "to $((1 + 1))" >&2; printf "end %s" 3')
        assert [text for text in (b"to 1", b"to 2", b"end 3") if text not in log] == []

    def test_a_long_log_is_complete_as_soon_as_the_job_has_ended(self, bench: Bench) -> None:
        _, log = bench.run("""awk 'BEGIN { for (i = 0; i < 8000; i++) printf "%099d\\n", i }'""")
        is_complete = b"".join(b"%099d\n" % number for number in range(8000)) in log
        assert is_complete, f"the log has {len(log)} bytes, and ends in {log[-100:]!r}"

    def test_a_cursor_can_be_used_again_and_by_a_new_instance(self, bench: Bench) -> None:
        job = bench.job("""awk 'BEGIN { for (i = 0; i < 3000; i++) printf "%099d\\n", i }'""")
        bench.worker.submit(job)
        bench.wait(job)
        first = bench.worker.read_log(job.name, "")
        rest = bench.log(job, first.cursor)
        bench.restart()
        assert first.data
        assert rest
        assert bench.log(job, first.cursor) == rest
        assert bench.log(job) == first.data + rest

    def test_an_empty_read_keeps_its_place(self, bench: Bench) -> None:
        job = bench.start()
        chunk = bench.worker.read_log(job.name, "")
        while chunk.data:
            chunk = bench.worker.read_log(job.name, chunk.cursor)
        assert b"ready" not in bench.log(job, chunk.cursor)

    def test_a_job_that_ends_after_cancel_is_cancelled(self, bench: Bench) -> None:
        exits_0, dies = bench.start('trap "exit 0" TERM; echo ready; while :; do sleep 1 & wait; done'), bench.start()
        for job in (exits_0, dies):
            assert bench.status(job).state is JobState.RUNNING, "cancelling one job has ended another"
            bench.worker.cancel(job.name)
            bench.worker.cancel(job.name)
            assert bench.wait(job).state is JobState.CANCELLED
            assert b"ready" in bench.log(job)

    def test_a_job_can_be_cancelled_before_it_starts(self, bench: Bench) -> None:
        job = bench.job(LINGER)
        bench.worker.submit(job)
        bench.worker.cancel(job.name)
        assert bench.wait(job).state is JobState.CANCELLED

    def test_cancel_does_not_change_a_job_that_has_ended(self, bench: Bench) -> None:
        job = bench.job()
        bench.worker.submit(job)
        ended = bench.wait(job)
        bench.worker.cancel(job.name)
        bench.restart()
        assert bench.status(job) == ended

    @pytest.mark.usefixtures("_kept_outputs")
    def test_cancel_ends_all_that_the_job_started(self, bench: Bench) -> None:
        child = 'n=0; while [ $((n += 1)) -lt 600 ]; do echo >> "$OUT/beats"; echo ready; sleep 1; done'
        job = bench.start(f'(trap "" PIPE; {child}) & wait')
        bench.worker.cancel(job.name)
        bench.wait(job)
        status, _ = bench.run('rm "$OUT/beats" && sleep 2 && test ! -e "$OUT/beats"')
        assert status.state is JobState.SUCCEEDED

    def test_clean_up_removes_that_job_and_its_log(self, bench: Bench) -> None:
        job, kept = bench.job("echo words"), bench.job()
        for each in (job, kept):
            bench.worker.submit(each)
            bench.wait(each)
        other = bench.new_worker()
        assert job.name in other.poll()
        bench.worker.clean_up(job.name)
        other.clean_up(job.name)
        assert bench.worker.poll().keys() == other.poll().keys() == {kept.name}
        with contextlib.suppress(WorkerError):
            assert bench.log(job) == b""

    def test_an_unknown_job_is_no_error(self, bench: Bench) -> None:
        bench.worker.cancel("no-such-job")
        bench.worker.clean_up("no-such-job")
        assert bench.worker.poll() == {}

    def test_submit_makes_an_output_folder_that_the_job_can_write_in(self, bench: Bench) -> None:
        assert bench.run('echo data > "$OUT/file"')[0].state is JobState.SUCCEEDED

    @pytest.mark.usefixtures("_kept_outputs")
    def test_outputs_outlive_clean_up_and_belong_to_one_trial(self, bench: Bench) -> None:
        first = bench.job('echo checkpoint > "$OUT/file"')
        bench.worker.submit(first)
        bench.wait(first)
        bench.worker.clean_up(first.name)
        assert b"checkpoint" in bench.run('cat "$OUT/file"')[1]
        assert bench.run('test ! -e "$OUT/file"', outputs=f"{bench.study}/2")[0].state is JobState.SUCCEEDED

    @pytest.mark.usefixtures("_kept_outputs")
    def test_outputs_can_be_read_and_no_link_is_followed(self, bench: Bench) -> None:
        if type(bench.worker).open_outputs is Worker.open_outputs:
            pytest.skip("this kind cannot read outputs")
        bench.worker.submit(job := bench.job('cd "$OUT"; mkdir a; printf "\\0\\377" > "a/b c"; ln -s / up'))
        bench.wait(job)
        with bench.worker.open_outputs(job.outputs, job.machine, lambda: True) as reader:
            entries = {each.path: each for each in reader.entries()}
            assert entries.keys() - {"a"} == {"a/b c", "up"}
            assert (entries["up"].kind, entries["up"].target) == ("link", "/")
            assert [(size, b"".join(pieces)) for size, pieces in reader.read([entries["a/b c"]])] == [(2, b"\0\377")]

    @pytest.mark.usefixtures("_kept_outputs")
    def test_a_child_starts_from_a_copy_of_its_parents_outputs_that_is_made_once(self, bench: Bench) -> None:
        if reason := bench.worker.why_no_parents():
            pytest.skip(reason)
        script, first = 'printf "%s" "$WHO" >> "$OUT/file"; echo "<$(cat "$OUT/file")>"', f"{bench.study}/1"
        bench.run(script, env={"WHO": "a"})
        for trial, expected in (("2", b"<a2>"), ("2", b"<a22>"), ("3", b"<a3>")):
            assert expected in bench.run(script, env={"WHO": trial}, outputs=f"{bench.study}/{trial}", parent=first)[1]

    @pytest.mark.usefixtures("_kept_outputs")
    def test_delete_outputs_removes_one_trial_or_a_whole_study(self, bench: Bench) -> None:
        one, ten, elsewhere = f"{bench.study}/1", f"{bench.study}/10", f"{bench.study}x/1"

        def kept() -> list[str]:
            runs = {key: bench.run('test -e "$OUT/file"', outputs=key)[0] for key in (one, ten, elsewhere)}
            return [key for key, status in runs.items() if status.state is JobState.SUCCEEDED]

        try:
            for key in (one, ten, elsewhere):
                bench.run('echo data > "$OUT/file"', outputs=key)
            for key, left in ((one, [ten, elsewhere]), (bench.study, [elsewhere])):
                bench.worker.delete_outputs(key)
                bench.worker.delete_outputs(key)
                assert kept() == left
        finally:
            bench.worker.delete_outputs(f"{bench.study}x")

    def test_close_can_be_repeated_and_jobs_carry_on(self, bench: Bench) -> None:
        job = bench.start()
        bench.worker.close()
        bench.restart()
        assert bench.status(job).state is JobState.RUNNING


def _bracketed(*values: str) -> bytes:
    return "".join(f"<{value}>" for value in values).encode()


def _files_holding(text: str, folder: Path) -> list[Path]:
    found = []
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file() and text.encode() in path.read_bytes():
                found.append(path)
    return found
