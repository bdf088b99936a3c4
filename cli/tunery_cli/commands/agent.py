"""`tunery agent`."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import click

from tunery import host
from tunery.errors import InvalidArgumentError
from tunery.home import home
from tunery.studyfile.durations import parse_duration
from tunery.transport.addresses import parse_addresses
from tunery_cli.options import served_address_option
from tunery_cli.output.terminal import say
from tunery_cli.service import set_up_service


@click.command()
@served_address_option
@click.option("--worker", default="agents", show_default=True, help="The manager's worker of kind `agent`.")
@click.option("--name", help="This machine's name there.  [default: the host's]")
@click.option("--slots", type=click.IntRange(1, 10_000), default=1, show_default=True, help="Trials at once.")
@click.option("--gpus", metavar="LIST", default="auto", show_default=True, help="The GPUs to hand out, such as 0,1.")
@click.option("--trials-per-gpu", type=click.IntRange(1, 1000), default=1, show_default=True)
@click.option(
    "--end-after", metavar="DURATION", help="Keep nothing, and end with its trials once the manager is away this long."
)
def agent(
    address: str, worker: str, name: str | None, slots: int, gpus: str, trials_per_gpu: int, end_after: str | None
) -> None:
    """Run a manager's trials on this machine.

    It connects out, so it works behind a firewall. Trials outlive it, and it adopts them when it is started again.
    """
    stopping, patience = set_up_service(), (parse_duration(end_after, "--end-after") or None) if end_after else None
    import tempfile

    import pydantic

    from tunery.transport.connection import Connection
    from tunery.transport.endpoints import ManagerEndpoint
    from tunery_workers import SettingsError
    from tunery_workers.agents.agent import Agent
    from tunery_workers.local import LocalSettings

    try:
        settings = LocalSettings.model_validate({"slots": slots, "gpus": gpus, "trials_per_gpu": trials_per_gpu})
    except pydantic.ValidationError as error:
        raise InvalidArgumentError(error.errors()[0]["msg"].removeprefix("Value error, "), "--gpus") from None
    if not (name or patience):
        with suppress(OSError):  # `_own_folder` says why.
            home().mkdir(mode=0o700, parents=True, exist_ok=True)
    name = name or host.name(home())
    logging.getLogger(Agent.__module__).setLevel(logging.INFO)
    with ExitStack() as parts:
        managers = parse_addresses(address)
        connections = [
            parts.enter_context(closing(Connection(ManagerEndpoint(each, None), patience=5))) for each in managers
        ]
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory() if patience else _own_folder(worker, name)))
        try:
            running = Agent(connections, worker, name, folder, settings)
        except SettingsError as error:
            raise InvalidArgumentError(str(error), "--gpus") from None
        if patience is not None:
            parts.callback(running.end_jobs)
        say(f"agent `{name}` of the worker `{worker}` on {', '.join(map(str, managers))}")
        running.run(stopping, patience)
    say("stopped")


@contextmanager
def _own_folder(worker: str, name: str) -> Iterator[str]:
    """Two agents in one folder would each take the other's jobs for its own."""
    import filelock

    folder = home() / "agents" / quote(f"{worker}-{name}", safe="")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        held = filelock.FileLock(folder / "lock").acquire(timeout=2)
    except filelock.Timeout:
        raise InvalidArgumentError(
            f"an agent `{name}` is running here already; give this one another", "--name"
        ) from None
    except OSError as error:
        raise InvalidArgumentError(f"cannot use {folder}: {error.strerror}") from None
    with held:
        yield str(folder)
