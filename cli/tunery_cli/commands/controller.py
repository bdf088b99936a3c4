"""`tunery controller`."""

import logging

import click

from tunery.errors import InvalidArgumentError
from tunery.startup import importing
from tunery.transport.addresses import parse_addresses
from tunery_cli.options import served_address_option
from tunery_cli.output.terminal import say
from tunery_cli.service import set_up_service


@click.command()
@served_address_option
@click.option("--kubeconfig", metavar="FILE", help="[default: KUBECONFIG, this Pod's own, or ~/.kube/config]")
@click.option("--context", metavar="NAME", help="The kubeconfig's context.")
@click.option("--namespace", "namespaces", metavar="NAME", multiple=True, help="May be repeated.  [default: all]")
@click.option("--cluster", metavar="NAME", default="kubernetes", help="Tells apart clusters that share a manager.")
def controller(
    address: str, kubeconfig: str | None, context: str | None, namespaces: tuple[str, ...], cluster: str
) -> None:
    """Run a cluster's StudyJobs on a manager."""
    stopping = set_up_service()
    try:
        with importing():
            import tunery_controller
    except ModuleNotFoundError as error:
        raise InvalidArgumentError(
            f"the controller needs the module `{error.name}`; install it with: pip install 'tunery[kubernetes]'"
        ) from None
    logging.getLogger(tunery_controller.__name__).setLevel(logging.INFO)
    logging.getLogger("tunery").setLevel(logging.ERROR)  # The controller logs a study's warnings with its name.
    managers = ", ".join(map(str, parse_addresses(address)))
    say(f"running the StudyJobs of {', '.join(namespaces) or 'all namespaces'} on {managers}")
    tunery_controller.run(address, kubeconfig, context, namespaces, cluster, stopping)
    say("stopped")
