"""`tunery summary`."""

import click

from tunery_cli.options import Connect, document_format_option, manager_arguments, with_manager


@click.command()
@click.argument("study")
@document_format_option
@with_manager
def summary(connect: Connect, study: str, form: str) -> None:
    """Say what a study's results show, and what to do next.

    It gives the winner, its gain over your defaults, the ranges that were too narrow, the parameters that matter,
    whether more trials would help, the cost, and why trials failed. `--format html` is one file, with plots.
    """
    from tunery_cli.output.documents import print_document

    print_document(connect().get_study(study).summary(), form, manager_arguments())
