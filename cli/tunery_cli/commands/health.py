"""`tunery health`."""

from contextlib import closing

import click

from tunery.errors import UnavailableError
from tunery.transport.addresses import Address, parse_addresses
from tunery.transport.grpc_log import quieten_grpc
from tunery_cli.options import served_address_option
from tunery_cli.output.terminal import say


@click.command()
@served_address_option
def health(address: str) -> None:
    """Exit 0 if a manager answers, and can write to its database. It needs no token."""
    quieten_grpc()
    problems = []
    for each in parse_addresses(address):
        if not (problem := _problem_of(each)):
            say("serving")
            return
        problems.append(problem)
    raise UnavailableError("; ".join(problems))


def _problem_of(address: Address) -> str:
    from tunery.transport.connection import Connection
    from tunery.transport.endpoints import ManagerEndpoint

    with closing(Connection(ManagerEndpoint(address, None), patience=0)) as connection:
        try:
            fault = connection.check_health()
        except UnavailableError as error:
            return str(error)
    return fault and f"the manager at {address} answers, but {fault}"
