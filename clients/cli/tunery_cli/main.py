"""The entry point. Commands import what is heavy inside their bodies, so that `--help` answers at once."""

import io
import logging
import sys
from typing import Any

import click

from tunery.errors import InvalidArgumentError, TuneryError
from tunery_cli import joining, listing, moving, reporting, running, serving, steering, testing, validating
from tunery_cli.terminal import INTERRUPTED, note

_SECTIONS = {
    "Run": [running.run, validating.validate, validating.schema],
    "Serve": [serving.serve, serving.controller, joining.agent, serving.health, testing.test_worker],
    "Look": [listing.studies, listing.trials, listing.best, listing.metrics, listing.logs, listing.workers],
    "Steer": [steering.stop, steering.pause, steering.resume, steering.retry, steering.delete],
    "Run trials yourself": [
        reporting.create,
        reporting.suggest,
        reporting.report,
        reporting.complete,
        reporting.add,
        reporting.run_trial,
    ],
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
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    log = logging.getLogger("tunery")
    log.addHandler(_Warnings())
    log.propagate = False
    tunery(prog_name="tunery")
