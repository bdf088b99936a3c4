"""The entry point. Commands import what is heavy inside their bodies, so that `--help` answers at once."""

import atexit
import gc
import io
import logging
import sys
from typing import Any

import click

from tunery.errors import InvalidArgumentError, TuneryError
from tunery_cli import (
    correcting,
    joining,
    launching,
    listing,
    moving,
    reporting,
    running,
    serving,
    steering,
    suggesting,
    tensorboard,
    testing,
    validating,
)
from tunery_cli.converting import convert
from tunery_cli.copying import backup, export, import_, restore
from tunery_cli.dashboard import dashboard
from tunery_cli.fetching import fetch
from tunery_cli.starting import init
from tunery_cli.terminal import INTERRUPTED, note
from tunery_cli.tokens import token

_SECTIONS = {
    "Run": [init, running.run, validating.validate, convert, validating.schema],
    "Serve": [serving.serve, serving.controller, joining.agent, serving.health, token, testing.test_worker],
    "Look": [
        dashboard,
        listing.studies,
        listing.trials,
        listing.best,
        listing.metrics,
        listing.logs,
        fetch,
        listing.workers,
        tensorboard.tensorboard,
    ],
    "Steer": [steering.stop, steering.pause, steering.resume, steering.retry, steering.delete],
    "Run trials yourself": [
        suggesting.create,
        suggesting.suggest,
        reporting.report,
        reporting.complete,
        suggesting.sheet,
        correcting.update_trial,
        correcting.abandon,
        correcting.add,
        launching.run_trial,
    ],
    "Keep and move": [backup, restore, export, import_],
    "Optuna": [moving.import_optuna, moving.export_optuna],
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


class _Warnings(logging.Handler):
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
    log.addHandler(_Warnings())
    log.propagate = False
    tunery(prog_name="tunery")
