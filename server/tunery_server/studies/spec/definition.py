"""One revision of a study's spec: checked, with its defaults filled in, and compiled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tunery.errors import InvalidArgumentError, field_path
from tunery.studyfile.durations import to_seconds
from tunery.v1 import spec_pb2
from tunery.v1.spec_pb2 import MetricsSpec, RunSpec, StudySpec
from tunery.values import decode
from tunery_server.collectors import RunReader
from tunery_server.search import Algorithm, Space, Task, make_algorithm, make_stopper
from tunery_server.search.algorithm import AlgorithmInfo
from tunery_server.search.registry import Missing
from tunery_server.studies.results.constraints import read_bounds
from tunery_server.studies.spec import diff, metrics_section, validation
from tunery_server.studies.spec.run_section import merged, specialised
from tunery_server.templates import CommandTemplate, ManifestTemplate, read_rules

DEFAULT_WORKER = "local"
NNI_FINAL = "nni/final"
"""Reported by the shim's `nni.report_final_result`."""
WANDB_STEP = "_step"
"""The name under which the hook reports the `step` of `wandb.log`."""
_PROMOTING = ("hyperband", "bohb")


@dataclass(frozen=True)
class Launch:
    """How to run a trial."""

    spec: RunSpec
    command: CommandTemplate
    manifest: ManifestTemplate | None
    """None also for a template that the platform keeps."""
    overridden: Mapping[str, "Launch"]
    metrics: MetricsSpec
    evaluation: "Launch | None"
    named: frozenset[str]
    """The parameters that the training's command names. An evaluation writes the same config file by them."""
    parameters: frozenset[str]
    """All that its revision has."""

    def known(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Without those that the study has gained since, which its program may not take."""
        return {name: value for name, value in parameters.items() if name in self.parameters}

    def on(self, worker: str) -> "Launch":
        return self.overridden.get(worker, self)

    @property
    def facts(self) -> set[str]:
        """Which of `trial.number` and its like the templates use."""
        return self.command.facts | (self.manifest.facts if self.manifest else set())

    @property
    def timeout(self) -> float | None:
        return to_seconds(self.spec.timeout) or None


class Definition:
    """Immutable. The constructor makes every check that needs only the spec: not workers, and not paths."""

    def __init__(
        self, given: StudySpec, default_seed: int = 0, *, stored: bool = False, previous: StudySpec | None = None
    ) -> None:
        """A spec that is `stored` is taken even where its plug-in is not installed here.

        The items of its list commands are not judged again, nor those of a list that the `previous` revision had.
        """
        self.spec = spec = validation.checked_copy(given)
        validation.check_name(spec.name, "name", "the study needs a name, such as `name: digits`")
        self.objectives = validation.read_objectives(spec)
        self.bounds = read_bounds(spec.constraints)
        validation.check_constraints(spec)
        self.space = Space(spec.parameters)
        for name, parameter in self.space.normal_form().items():
            spec.parameters[name].CopyFrom(parameter)
        self.space = self.space.under(read_rules(spec.require, spec.parameters), checked=stored)
        self.initial = validation.initial_points(spec, self.space)
        validation.check_warm_start(spec)
        validation.check_notify(spec)
        validation.check_budget(spec.budget)
        repeats = validation.read_repeats(spec)
        self.repeats = min(repeats or 1, spec.budget.max_trials or validation.MAX_REPEATS)
        """How many trials each new point gets."""
        self.races = repeats is None
        """Whether the search decides which points run again."""
        self.cost_metric = spec.budget.cost_metric

        if spec.run.wandb and not (spec.metrics.source or spec.metrics.patterns):
            # A script that logs a metric mostly prints it too: rounded, or of another split under the same name.
            spec.metrics.source = spec_pb2.METRICS_SOURCE_PUSH
        metrics_section.check(spec.metrics)
        validation.check_duration(spec.metrics, "every", "metrics.every")
        self._reader = self._reader_for(spec.metrics)
        if spec.metrics.replica:
            validation.check_name(spec.metrics.replica, "metrics.replica")

        validation.refuse_job(spec.run)
        self.launch = self._launch(spec.run) if spec.HasField("run") else None
        if self.launch is None:
            self._evaluation(RunSpec(), spec.metrics)
        if not stored:
            self._check_items(spec, previous or StudySpec())
        spec.budget.parallel = spec.budget.parallel or 1
        self.max_duration = to_seconds(spec.budget.max_duration) or None

        self.seed = spec.algorithm.seed if spec.algorithm.HasField("seed") else default_seed
        self._make_search(stored)
        if self.stopper and self.launch and self.launch.evaluation and not spec.metrics.HasField("every"):
            problem = "the evaluation gives the objective only after the training; add `every: 60s` under `metrics`"
            raise InvalidArgumentError(problem, "early_stopping")

    @property
    def wanted_metrics(self) -> list[str]:
        return list(dict.fromkeys([*(each.metric for each in self.objectives), *self._other_metrics]))

    @property
    def _other_metrics(self) -> list[str]:
        """Those that are read from the output besides the objectives."""
        return [*(each.metric for each in self.bounds), *filter(None, [self.cost_metric])]

    @property
    def wants_repeats(self) -> bool:
        return self.races or self.repeats > 1

    @property
    def launches(self) -> list[Launch]:
        """The study's own, its evaluation's, and those of the workers that override it."""
        own = self.launch
        return list(filter(None, (own, own.evaluation, *own.overridden.values()))) if own else []

    @property
    def warnings(self) -> list[str]:
        manifests = [launch.manifest for launch in self.launches if launch.manifest]
        return list(dict.fromkeys(warning for manifest in manifests for warning in manifest.warnings))

    @property
    def final_marker(self) -> str | None:
        """The metric by which the program says that its result is final, though it may still be saving its model."""
        return NNI_FINAL if self.spec.run.nni else None

    def new_algorithm(self, other: spec_pb2.Algorithm | None = None) -> Algorithm:
        """An instance that has observed nothing: of the study's own algorithm, or of another for a single call."""
        if other is not None:
            made = make_algorithm(other, replace(self._task, seed=other.seed) if other.HasField("seed") else self._task)
            self._check_can_repeat(made)
            return made
        try:
            return make_algorithm(self.spec.algorithm, self._task)
        except InvalidArgumentError as error:
            return Missing(self._task, self.spec.algorithm.name, error.problem)

    def _check_can_repeat(self, algorithm: Algorithm | AlgorithmInfo) -> None:
        if self.wants_repeats and (algorithm.has_parents or algorithm.name in _PROMOTING):
            problem = f"the trials of `{algorithm.name}` continue or promote others, and cannot be repeated"
            raise InvalidArgumentError(f"{problem}; write `repeats: 1`, or choose another algorithm", "repeats")

    def _make_search(self, stored: bool) -> None:
        spec = self.spec
        spec.algorithm.name = spec.algorithm.name.lower() or ("" if spec.algorithm.service else "auto")
        spec.early_stopping.name = spec.early_stopping.name.lower()
        self._task = Task(self.space, len(self.objectives), self.seed, spec, self.repeats)
        self.algorithm = AlgorithmInfo.of(
            self.new_algorithm() if stored else make_algorithm(spec.algorithm, self._task)
        )
        if not stored:
            self._check_can_repeat(self.algorithm)
        self.stopper, self.stopper_problem = None, ""
        try:
            self.stopper = make_stopper(spec.early_stopping, [objective.metric for objective in self.objectives])
        except InvalidArgumentError as error:
            if not stored:
                raise
            self.stopper_problem = error.problem
        if not (self.stopper or self.stopper_problem):
            spec.ClearField("early_stopping")

    def launch_for(self, run_spec: bytes | None) -> Launch:
        """For a trial's own stored run spec, if it came through RunTrial, and otherwise the study's."""
        if run_spec is not None:
            return self._launch(RunSpec.FromString(run_spec))
        assert self.launch is not None
        return self.launch

    def run_spec_for(self, run_spec: bytes | None) -> RunSpec:
        return self.spec.run if run_spec is None else RunSpec.FromString(run_spec)

    def metrics_on(self, run: RunSpec, worker: str) -> MetricsSpec:
        own = self.spec.metrics
        if worker not in run.overrides or (source := run.overrides[worker].metrics) in (0, own.source):
            return own
        patterns = [] if source == spec_pb2.METRICS_SOURCE_PUSH else own.patterns
        return MetricsSpec(source=source, step=own.step, patterns=patterns, replica=own.replica)

    def reader_on(self, run: RunSpec, worker: str) -> RunReader:
        metrics = self.metrics_on(run, worker)
        return self._reader if metrics == self.spec.metrics else self._reader_for(metrics)

    def _reader_for(self, metrics: MetricsSpec) -> RunReader:
        if self.spec.run.wandb and metrics.source == spec_pb2.METRICS_SOURCE_PUSH and not metrics.step:
            metrics = MetricsSpec(source=metrics.source, step=WANDB_STEP)
        return RunReader(metrics, [each.metric for each in self.objectives], self._other_metrics)

    def overridden_launch(self, overrides: RunSpec) -> Launch:
        """The study's `run` section, with each field that `overrides` has in place of its own. It has no snapshot."""
        if overrides.HasField("keep_outputs"):
            raise InvalidArgumentError(
                "ranks all of a study's trials, so only the study can set it", "run.keep_outputs"
            )
        validation.refuse_job(overrides)
        run = merged(self.spec.run, overrides)
        run.ClearField("snapshot")
        launch = self._launch(run)
        self._check_items(StudySpec(run=overrides), self.spec)
        return launch

    def registered_launch(self, worker: str, job: str, template: spec_pb2.Template | None) -> Launch:
        """For a job that a client launched itself."""
        validation.check_name(worker, "worker", "name the worker on whose platform the job is")
        validation.check_name(job, "job", "name the job")
        return self._launch(RunSpec(workers=[worker], job=job, template=template))

    def runs_like(self, other: "Definition") -> bool:
        """Whether a failure under one says anything about the other."""
        same_names = {o.metric for o in self.objectives} == {o.metric for o in other.objectives}
        is_same_program = diff.same_program(self.spec.run, other.spec.run)
        return same_names and is_same_program and self.spec.metrics == other.spec.metrics

    def _check_items(self, spec: StudySpec, previous: StudySpec) -> None:
        accepted = validation.list_commands(previous).values()
        for section, command in validation.list_commands(spec).items():
            if command not in accepted:
                try:
                    CommandTemplate(RunSpec(command=command), self.spec.parameters).check_items()
                except InvalidArgumentError as error:
                    raise InvalidArgumentError(error.problem, section + error.field.removeprefix("run")) from None

    def _launch(self, run: RunSpec, metrics: MetricsSpec | None = None) -> Launch:
        metrics = self.spec.metrics if metrics is None else metrics
        if not run.workers:
            run.workers.append(DEFAULT_WORKER)
        validation.check_run(run)
        parameters = self.spec.parameters
        inline = decode(run.template.inline, "run.template")
        manifest = ManifestTemplate(inline, parameters) if run.template.HasField("inline") else None
        command = CommandTemplate(run, parameters)
        evaluation = self._evaluation(run, metrics)
        overridden = {name: self._override(run, name) for name in sorted(run.overrides)}
        named = frozenset(command.named)
        evaluation = evaluation and replace(evaluation, named=named)
        launch = Launch(run, command, manifest, overridden, metrics, evaluation, named, frozenset(parameters))
        if "config" in launch.facts and not run.config:
            raise InvalidArgumentError(
                "`trial.config` is a copy of the file that is named here; name one", "run.config"
            )
        return launch

    def _evaluation(self, run: RunSpec, metrics: MetricsSpec) -> Launch | None:
        if metrics.source != spec_pb2.METRICS_SOURCE_EVALUATION:
            return None
        try:
            return self._launch(metrics_section.evaluation_run(metrics, run), MetricsSpec())
        except InvalidArgumentError as error:
            raise InvalidArgumentError(error.problem, metrics_section.as_metrics_field(error.field)) from None

    def _override(self, run: RunSpec, worker: str) -> Launch:
        at = field_path("run", "overrides", worker)
        validation.check_name(worker, at)
        allowed = (0, spec_pb2.METRICS_SOURCE_STDOUT, spec_pb2.METRICS_SOURCE_PUSH, self.spec.metrics.source)
        if run.overrides[worker].metrics not in allowed:
            raise InvalidArgumentError("must be stdout or push", f"{at}.metrics")
        try:
            return self._launch(specialised(run, worker), self.metrics_on(run, worker))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(error.problem, at + error.field.removeprefix("run")) from None


def is_distributed(spec: RunSpec) -> bool:
    return sum(each.count for each in spec.replicas.values()) > 1
