"""Stands in the place of a worker that could not be loaded or made, and says why to whoever would use it."""

from typing import NoReturn

from tunery_workers.interface import SettingsError, Worker, WorkerContext, WorkerSettings


class BrokenWorker(Worker[WorkerSettings]):
    takes_replicas = takes_templates = takes_over = has_namespaces = True

    def __init__(self, problem: str, context: WorkerContext) -> None:
        super().__init__(WorkerSettings(), context)
        self._problem = problem

    def _fail(self, *_: object, **__: object) -> NoReturn:
        raise SettingsError(self._problem)

    check = render = submit = poll = read_log = cancel = clean_up = output_dir = delete_outputs = read_template = _fail
    start_board = open_outputs = _fail

    def output_location(self, outputs: str, machine: str = "") -> None:
        return None
