"""The entry point. Commands import what is heavy inside their bodies, so that `--help` answers at once."""

import atexit
import gc
import io
import logging
import sys
from typing import Any

import click

from tunery.errors import InvalidArgumentError, TuneryError
from tunery_cli.commands.abandon import abandon
from tunery_cli.commands.add import add
from tunery_cli.commands.agent import agent
from tunery_cli.commands.backup_restore import backup, promote, restore_backup
from tunery_cli.commands.best import best
from tunery_cli.commands.compare import compare
from tunery_cli.commands.complete import complete
from tunery_cli.commands.confirm import confirm
from tunery_cli.commands.controller import controller
from tunery_cli.commands.convert import convert
from tunery_cli.commands.create import create
from tunery_cli.commands.dashboard import dashboard
from tunery_cli.commands.delete import delete
from tunery_cli.commands.export_import import export, import_
from tunery_cli.commands.fetch import fetch
from tunery_cli.commands.health import health
from tunery_cli.commands.init import init
from tunery_cli.commands.logs import logs
from tunery_cli.commands.metrics import metrics
from tunery_cli.commands.optuna import export_optuna, import_optuna
from tunery_cli.commands.pause_resume import pause, resume
from tunery_cli.commands.report import report
from tunery_cli.commands.retry import retry
from tunery_cli.commands.run import run
from tunery_cli.commands.run_trial import run_trial
from tunery_cli.commands.schema import schema
from tunery_cli.commands.serve import serve
from tunery_cli.commands.sheet import sheet
from tunery_cli.commands.stop import stop
from tunery_cli.commands.studies import studies
from tunery_cli.commands.suggest import suggest
from tunery_cli.commands.summary import summary
from tunery_cli.commands.tensorboard import tensorboard
from tunery_cli.commands.test_notifier import test_notifier
from tunery_cli.commands.test_worker import test_worker
from tunery_cli.commands.token import token
from tunery_cli.commands.trials import trials
from tunery_cli.commands.update_trial import update_trial
from tunery_cli.commands.validate import validate
from tunery_cli.commands.workers import workers
from tunery_cli.output.terminal import INTERRUPTED, note

_SECTIONS = {
    "Run": [init, run, confirm, validate, convert, schema],
    "Serve": [serve, controller, agent, health, token, test_worker, test_notifier],
    "Look": [summary, compare, dashboard, studies, trials, best, metrics, logs, fetch, workers, tensorboard],
    "Control": [stop, pause, resume, retry, delete],
    "Run trials yourself": [create, suggest, report, complete, sheet, update_trial, abandon, add, run_trial],
    "Keep and move": [backup, restore_backup, promote, export, import_],
    "Optuna": [import_optuna, export_optuna],
}


class _Tunery(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TuneryError as error:
            note(f"error: {error}")
            ctx.exit(2 if isinstance(error, InvalidArgumentError) else 1)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:13}", command.get_short_help_str(62)) for command in commands])


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"warning: {record.getMessage()}")


@click.group(
    cls=_Tunery,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="tunery")
def tunery() -> None:
    """Tunes hyperparameters. Start with `tunery run study.yaml`."""


def main() -> None:
    atexit.register(gc.freeze)  # Python's last collection would be a quarter of a short command's time.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    log = logging.getLogger("tunery")
    log.addHandler(_WarningHandler())
    log.propagate = False
    tunery(prog_name="tunery")
