"""`tunery tensorboard`."""

import io
import secrets
import signal
import time
from contextlib import redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tunery.errors import FailedPreconditionError
from tunery.extras import import_extra
from tunery_cli.options import Connect, manager_arguments, with_manager
from tunery_cli.output.terminal import command_line, note, say

if TYPE_CHECKING:
    from tunery import Study

REFRESH_SECONDS = 2
READY_SECONDS = 60

_MODES = {
    "stop": (),
    "worker": ("image",),
    "logdir": ("step_scale",),
    "": ("host", "port", "step_scale"),
}
"""The option that chooses what the command does, and those that go with it."""


@click.command("tensorboard")
@click.argument("study")
@click.option("--host", default="127.0.0.1", show_default=True, help="Where to listen.")
@click.option("--port", type=click.IntRange(0, 65535), help="0 takes any.  [default: 6006, or the next that is free]")
@click.option("--step-scale", type=float, default=1, help="Multiplies steps before they are rounded to whole ones.")
@click.option("--logdir", type=Path, metavar="FOLDER", help="Only write the event files there, and exit.")
@click.option("--on", "worker", metavar="WORKER", help="Start it on a Kubernetes worker, beside the study's volume.")
@click.option("--image", default="", help="With --on, an image that has tensorboard.  [default: the study's]")
@click.option("--stop", is_flag=True, help="Remove what --on started.")
@with_manager
def tensorboard(
    connect: Connect,
    study: str,
    host: str,
    port: int | None,
    step_scale: float,
    logdir: Path | None,
    worker: str | None,
    image: str,
    stop: bool,
) -> None:
    """Open TensorBoard on a study.

    It shows every trial's curves and the HParams view, from the metrics that the manager has stored, and follows the
    study until Ctrl-C. With --on it shows the event files that the trials wrote themselves.
    """
    _check_options()
    if stop:
        connect().get_study(study).stop_tensorboard()
    elif worker is not None:
        _start_on(connect().get_study(study), worker, image)
    elif logdir:
        connect().get_study(study).to_tensorboard(logdir, step_scale=step_scale)
        say(f"wrote the event files of study `{study}` to {logdir}")
    else:
        import_extra("tensorboard", "tensorboard")
        _serve(connect().get_study(study), host, port, step_scale)


def _check_options() -> None:
    context = click.get_current_context()
    flags = {option.name or "": option.opts[0] for option in context.command.params}
    own = dict.fromkeys(name for mode, names in _MODES.items() for name in (mode, *names) if name)
    given = [name for name in own if context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE]
    mode = next(mode for mode in _MODES if mode in given or not mode)
    for name in given:
        if name not in (mode, *_MODES[mode]) and (mode, name) != ("stop", "worker"):
            raise click.UsageError(f"{flags[name]} does not go with {flags[mode]}" if mode else "--image needs --on")


def _serve(study: "Study", host: str, port: int | None, step_scale: float) -> None:
    import tempfile

    try:
        from tensorboard import program
    except ModuleNotFoundError as error:
        if error.name != "pkg_resources":
            raise
        advice = "upgrade TensorBoard or, if TensorFlow holds it back, run: pip install 'setuptools<81'"
        raise FailedPreconditionError(f"this TensorBoard needs `pkg_resources`; {advice}") from None

    from tunery.integrations.tensorboard.writer import EventWriter

    # So that `kill` and a closed terminal also remove the folder.
    for ending in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="tunery-tensorboard-") as folder:
        events = EventWriter(study._connection, study.name, Path(folder), step_scale)
        note(f"reading {study.last_status.counts['total']:,} trial(s)")
        events.append_changes()
        board = program.TensorBoard()
        # TensorBoard has no login, and any user of this machine can reach its port.
        options = {"host": host, "port": port, "path_prefix": f"/{secrets.token_urlsafe(16)}"}
        board.configure(["tensorboard"], logdir=folder, reload_interval=REFRESH_SECONDS, **options)
        said = io.StringIO()
        try:
            # It would advise flags of its own, which this command does not have.
            with redirect_stderr(said):
                url = board.launch()
        except (program.TensorBoardServerException, SystemExit) as error:
            # Its web server prints any other reason than a port in use, and exits.
            reason = getattr(error, "msg", "") or said.getvalue().strip().rpartition("\n")[2]
            raise FailedPreconditionError(f"cannot listen on {host}: {reason}; give another --host or --port") from None
        say(f"TensorBoard for study `{study.name}`: {url}")
        note("Ctrl-C ends it")
        while True:
            time.sleep(REFRESH_SECONDS)
            events.append_changes()


def _start_on(study: "Study", worker: str, image: str) -> None:
    deadline, said = time.monotonic() + READY_SECONDS, ""
    while not (board := study.start_tensorboard(worker, image=image)).ready and time.monotonic() < deadline:
        if board.message != said:
            note(said := board.message)
        time.sleep(1)
    removal = command_line("tensorboard", study.name, "--stop", *manager_arguments())
    if not board.ready:
        advice = f"run this again to wait longer or to give another --image, or remove it with: {removal}"
        raise FailedPreconditionError(f"TensorBoard is not ready after {READY_SECONDS} s ({board.message}); {advice}")
    say(f"TensorBoard for study `{study.name}`, inside the cluster: {board.url}")
    say(f"from elsewhere: {board.forward_command}")
    note(f"it goes with the study, or with: {removal}")
