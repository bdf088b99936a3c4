"""Checks the sections of a spec, and fills in their defaults. Each error names the field to mend."""

import math
import posixpath
import random
import re
from pathlib import PurePosixPath

from google.protobuf.message import Message

from tunery.errors import InvalidArgumentError, field_path
from tunery.studyfile.durations import MAX_SECONDS, to_seconds
from tunery.v1 import spec_pb2
from tunery.v1.spec_pb2 import RunSpec, StudySpec
from tunery.values import brief, canonical, decode, decode_map, encode
from tunery_server.search import Point, Space
from tunery_server.search.transfer import completed
from tunery_server.store.tables import LOSSES
from tunery_server.studies.results.curves import Objective
from tunery_server.studies.spec.run_section import LEVELS_ABOVE
from tunery_server.templates import config_file

MAX_NAME = 128
MAX_OBJECTIVES = len(LOSSES)
"""The stored Pareto front has a column for each."""
MAX_REPLICAS = 1000
MAX_INITIAL = 1000
MAX_REPEATS = 100
MAX_WARM_STARTS = 5
MAX_NOTIFIERS = 20
MAX_SPEC_BYTES = 1 << 20


def check_name(name: str, field: str, if_missing: str = "must not be empty") -> None:
    if not name:
        raise InvalidArgumentError(if_missing, field)
    if len(name) > MAX_NAME:
        raise InvalidArgumentError(f"a name may have {MAX_NAME} characters at most; this one has {len(name)}", field)
    if not name.isprintable() or name != name.strip():
        raise InvalidArgumentError(f"{name!r} has a control character, or a space at one end; remove it", field)


def check_duration(message: Message, name: str, field: str) -> None:
    if message.HasField(name) and not 0 < to_seconds(getattr(message, name)) <= MAX_SECONDS:
        raise InvalidArgumentError("must be longer than 0, and 100 years at most; leave it out for no limit", field)


def list_commands(spec: StudySpec) -> dict[str, list[str]]:
    """By the path of their section."""
    commands = {"run": spec.run.command, "metrics": spec.metrics.command}
    commands |= {field_path("run", "overrides", name): own.command for name, own in sorted(spec.run.overrides.items())}
    return {section: list(command) for section, command in commands.items() if command}


def checked_copy(given: StudySpec) -> StudySpec:
    size = given.ByteSize()
    if size > MAX_SPEC_BYTES:
        raise InvalidArgumentError(f"a study's spec may have {MAX_SPEC_BYTES:,} bytes at most; this one has {size:,}")
    spec = StudySpec()
    spec.CopyFrom(given)
    spec.DiscardUnknownFields()
    if spec.ByteSize() != size:
        raise InvalidArgumentError("the study uses a feature of a newer tunery than the manager's; upgrade the manager")
    return spec


def read_objectives(spec: StudySpec) -> tuple[Objective, ...]:
    if not spec.objectives:
        raise InvalidArgumentError(
            "the study needs an objective, such as `objective: {metric: accuracy, goal: maximize}`", "objectives"
        )
    if len(spec.objectives) > MAX_OBJECTIVES:
        raise InvalidArgumentError(f"a study may have {MAX_OBJECTIVES} objectives at most", "objectives")
    objectives: dict[str, Objective] = {}
    for index, given in enumerate(spec.objectives):
        at = field_path("objectives", index)
        check_name(given.metric, f"{at}.metric", "name the metric to optimise, such as `metric: accuracy`")
        if given.metric in objectives:
            raise InvalidArgumentError(f"`{given.metric}` is an objective twice; remove one", f"{at}.metric")
        if given.goal not in (spec_pb2.GOAL_MINIMIZE, spec_pb2.GOAL_MAXIMIZE):
            raise InvalidArgumentError("say which way is better: `goal: maximize` or `goal: minimize`", f"{at}.goal")
        if given.use not in spec_pb2.Use.values():
            raise InvalidArgumentError("must be last or best", f"{at}.use")
        if not math.isfinite(given.target):
            raise InvalidArgumentError("must be a finite number; leave it out for no target", f"{at}.target")
        given.use = given.use or spec_pb2.USE_LAST
        objectives[given.metric] = Objective(
            metric=given.metric,
            maximize=given.goal == spec_pb2.GOAL_MAXIMIZE,
            use_best=given.use == spec_pb2.USE_BEST,
            target=given.target if given.HasField("target") else None,
        )
    return tuple(objectives.values())


def initial_points(spec: StudySpec, space: Space) -> list[Point]:
    if len(spec.initial) > MAX_INITIAL:
        raise InvalidArgumentError(f"a study may have {MAX_INITIAL:,} initial points at most", "initial")
    points = []
    for index, given in enumerate(spec.initial):
        values = decode_map(given.values)
        try:
            points.append(completed(space, values, random.Random(canonical(values))))
        except InvalidArgumentError as error:
            field = field_path("initial", index) + error.field.removeprefix("parameters")
            raise InvalidArgumentError(error.problem, field) from None
    return points


def check_constraints(spec: StudySpec) -> None:
    for index, constraint in enumerate(spec.constraints):
        field = field_path("constraints", index, "metric")
        check_name(constraint.metric, field, "name the metric to bound")
        if constraint.metric in spec.parameters:
            problem = f"`{constraint.metric}` is a parameter; narrow its range, or write a rule under `require`"
            raise InvalidArgumentError(problem, field)


def check_warm_start(spec: StudySpec) -> None:
    if len(spec.warm_start) > MAX_WARM_STARTS:
        raise InvalidArgumentError(f"a study may build on {MAX_WARM_STARTS} others at most", "warm_start")
    for index, name in enumerate(spec.warm_start):
        check_name(name, field_path("warm_start", index))


def check_notify(spec: StudySpec) -> None:
    if len(spec.notify) > MAX_NOTIFIERS:
        raise InvalidArgumentError(f"a study may name {MAX_NOTIFIERS} notifiers at most", "notify")
    for index, name in enumerate(spec.notify):
        check_notifier_name(name, field_path("notify", index))
    spec.notify[:] = list(dict.fromkeys(spec.notify))


def check_notifier_name(name: str, field: str) -> None:
    if not re.fullmatch(r"[-_A-Za-z0-9]{1,63}", name):
        # The text is not repeated, because someone may have written the address here.
        problem = "must be only a notifier's name, such as team-chat; its address belongs under `notifiers`"
        raise InvalidArgumentError(f"{problem} in the manager's config file", field)


def _check_least(message: Message, section: str, **least: int) -> None:
    for name, bound in least.items():
        value = getattr(message, name)
        if message.HasField(name) and not bound <= value < math.inf:
            raise InvalidArgumentError(f"must be {bound} or more, not {value}", f"{section}.{name}")


def check_budget(budget: spec_pb2.Budget) -> None:
    _check_least(budget, "budget", max_trials=1, parallel=1, max_failed=0, patience=1)
    check_duration(budget, "max_duration", "budget.max_duration")
    if budget.HasField("max_cost") and not 0 < budget.max_cost < math.inf:
        raise InvalidArgumentError("must be a finite number above 0; leave it out for no limit", "budget.max_cost")
    if budget.cost_metric:
        check_name(budget.cost_metric, "budget.cost_metric")


def read_repeats(spec: StudySpec) -> int | None:
    """None for `auto`."""
    if not spec.HasField("repeats"):
        return 1
    given = decode(spec.repeats, "repeats")
    if given == "auto":
        return None
    if type(given) not in (int, float) or given not in range(1, MAX_REPEATS + 1):
        problem = f"must be `auto` or a whole number from 1 to {MAX_REPEATS}, not {brief(given)}"
        raise InvalidArgumentError(problem, "repeats")
    spec.repeats.CopyFrom(encode(int(given)))
    return int(given)


def refuse_job(run: RunSpec) -> None:
    if run.job:
        raise InvalidArgumentError("only RegisterRun takes a job that exists already", "run.job")


def _check_template(run: RunSpec) -> None:
    template = run.template
    given = [field.name for field, _ in template.ListFields() if field.name in ("inline", "file", "config_map")]
    if len(given) != (0 if run.job else 1):
        wanted = "a job that exists needs none" if run.job else "give one"
        raise InvalidArgumentError(f"{wanted} of `inline`, `file` and `config_map`", "run.template")
    if template.file:
        raise InvalidArgumentError("the manager reads no client's file; send its text as `inline`", "run.template.file")
    if template.key and not template.config_map:
        raise InvalidArgumentError("names a key of `config_map`, which is not given", "run.template.key")
    if run.replicas:
        raise InvalidArgumentError("a template says itself how many replicas there are; remove this", "run.replicas")


def _check_replicas(run: RunSpec) -> None:
    for role, replicas in run.replicas.items():
        at = field_path("run", "replicas", role)
        check_name(role, at)
        _check_least(replicas.resources, f"{at}.resources", cpu=0, memory=0, gpu=0)
        replicas.count = replicas.count if replicas.HasField("count") else 1
        if not 0 <= replicas.count <= MAX_REPLICAS:
            raise InvalidArgumentError(f"must be between 0 and {MAX_REPLICAS:,}, not {replicas.count}", f"{at}.count")
    if run.replicas and not any(replicas.count for replicas in run.replicas.values()):
        raise InvalidArgumentError("a trial needs at least one replica", "run.replicas")


def check_run(run: RunSpec) -> None:
    if run.HasField("template"):
        _check_template(run)
    _check_replicas(run)
    if run.config:
        config_file.check_name(run.config)
    for index, line in enumerate(run.setup):
        if "\0" in line or re.search(r"\{\{ *[\w.]+ *\}\}", line):
            problem = "is a plain script, with no template or NUL; pass a value to it through `env`"
            raise InvalidArgumentError(problem, field_path("run", "setup", index))
    _check_least(run, "run", retries=0, keep_outputs=0)
    _check_least(run.resources, "run.resources", cpu=0, memory=0, gpu=0)
    check_duration(run, "timeout", "run.timeout")
    for index, worker in enumerate(run.workers):
        check_name(worker, field_path("run", "workers", index))
    for index, secret in enumerate(run.secrets):
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", secret):
            # The text is not repeated, because someone may have written the secret's value here.
            raise InvalidArgumentError(
                "must be only a variable's name, such as HF_TOKEN; its value belongs in the worker's settings",
                field_path("run", "secrets", index),
            )
    if run.directory and ("\0" in run.directory or not PurePosixPath(run.directory).is_absolute()):
        raise InvalidArgumentError(f"must be an absolute path, not {run.directory!r}", "run.directory")
    if run.workdir and ("\0" in run.workdir or not PurePosixPath(run.workdir).is_absolute()):
        raise InvalidArgumentError(f"must be an absolute path on the worker, not {run.workdir!r}", "run.workdir")
    for index, path in enumerate(run.shared):
        normal = posixpath.normpath(path)
        # A slash at the end is kept only where it tells a folder from a file.
        run.shared[index] = normal + "/" * (path.endswith("/") and "." in posixpath.basename(normal)[1:])
        first = re.sub(rf"^(\.\./){{,{LEVELS_ABOVE}}}", "", normal).partition("/")[0]
        if first in ("", ".", "..", "~") or "\\" in path or "*" in path or not path.isprintable():
            problem = "must be one file or folder, by its path from `directory`, such as data or ../cache"
            raise InvalidArgumentError(problem, field_path("run", "shared", index))
    if not re.fullmatch(r"([0-9a-f]{64})?", run.directory_digest):
        raise InvalidArgumentError("must be a digest from UploadDirectory", "run.directory_digest")
