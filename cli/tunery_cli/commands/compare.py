"""`tunery compare`."""

import click

from tunery_cli.options import Connect, document_format_option, manager_arguments, with_manager


@click.command()
@click.argument("studies", metavar="STUDY STUDY...", nargs=-1, required=True)
@document_format_option
@with_manager
def compare(connect: Connect, studies: tuple[str, ...], form: str) -> None:
    """Set studies side by side.

    It shows their winners, their best results against cost, and how their study files and their code differ.
    """
    from tunery_cli.output.documents import print_document

    print_document(connect().compare(*studies), form, manager_arguments())
