"""The options that several commands take, among them those that reach a manager."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import tunery
from tunery.transport.addresses import DEFAULT_PORT
from tunery.transport.grpc_log import quieten_grpc

if TYPE_CHECKING:
    from tunery import Client

Command = Callable[..., None]
Connect = Callable[[], "Client"]

TRIAL_NUMBER = click.IntRange(1, 2**31 - 1)

config_option = click.option(
    "--config", metavar="FILE", help="The config file, which names the workers.  [default: TUNERY_HOME/config.yaml]"
)
db_option = click.option(
    "--db", metavar="URL", envvar="TUNERY_DB", help="The database.  [default: TUNERY_DB, or SQLite under TUNERY_HOME]"
)
served_address_option = click.option(
    "--address",
    metavar="HOST:PORT",
    envvar="TUNERY_ADDRESS",
    default=f"127.0.0.1:{DEFAULT_PORT}",
    help=f"The manager, or several with commas between.  [default: TUNERY_ADDRESS, or 127.0.0.1:{DEFAULT_PORT}]",
)
document_format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "markdown", "html"], case_sensitive=False),
    default="text",
    show_default=True,
    help="How to print.",
)
name_option = click.option("--name", help="The study's name, in place of the file's.")


def format_option(default: str = "table", *more: str) -> Callable[[Command], Command]:
    choice = click.Choice(["table", "json", "csv", *more], case_sensitive=False)
    return click.option("--format", "form", type=choice, default=default, show_default=True, help="How to print.")


def decimal_option(meaning: str) -> Callable[[Command], Command]:
    return click.option("--decimal", type=click.Choice(["point", "comma"], case_sensitive=False), help=meaning)


sheet_decimal_option = decimal_option("The decimal mark of the spreadsheet that will open the CSV.  [default: point]")


def with_manager(command: Command) -> Command:
    """Adds `--address` and `--config`, and passes `connect`, whose client is closed when the command ends."""

    @click.option(
        "--address",
        metavar="HOST:PORT",
        help="The manager, or several with commas between.  [default: TUNERY_ADDRESS, or an embedded one]",
    )
    @config_option
    @functools.wraps(command)
    def wrapper(address: str | None, config: str | None, **arguments: Any) -> None:
        def connect() -> "Client":
            quieten_grpc()
            return click.get_current_context().with_resource(tunery.connect(address, config=config))

        command(connect=connect, **arguments)

    return wrapper


def manager_arguments() -> list[str]:
    """The options that reach this command's manager again, for a command that the user is told to type."""
    given = click.get_current_context().params
    return [part for name in ("address", "config") if given.get(name) for part in (f"--{name}", given[name])]
