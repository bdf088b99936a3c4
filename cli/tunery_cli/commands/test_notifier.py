"""`tunery test-notifier`."""

from pathlib import Path

import click

from tunery.errors import FailedPreconditionError
from tunery.home import home
from tunery_cli.options import config_option
from tunery_cli.output.terminal import say


@click.command("test-notifier")
@click.argument("name")
@config_option
def test_notifier(name: str, config: str | None) -> None:
    """Send a test message to a notifier of the config file.

    It uses no manager, so run it on the manager's machine, and with the manager's variables.
    """
    from tunery_server.config import load_config
    from tunery_server.notifications import process
    from tunery_server.notifications.apprise_call import Request
    from tunery_server.notifications.notifiers import settings_of
    from tunery_server.studies.spec.validation import check_notifier_name

    check_notifier_name(name, "NAME")
    settings = settings_of(load_config(Path(config).expanduser() if config else None, home()), name)
    body = f"Studies with `notify: {name}` will report here."
    try:
        process.call(Request(process.read_address(settings), "A test from tunery", body, kind="test"))
    except process.NotifierError as error:
        raise FailedPreconditionError(f"notifier `{name}`: {error}") from None
    say(f"notifier `{name}` took a test message")
