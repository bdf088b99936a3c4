"""`tunery convert`."""

import json
import textwrap

import click

from tunery.errors import InvalidArgumentError


@click.command()
@click.argument("file")
@click.option(
    "--format",
    "form",
    type=click.Choice(["yaml", "json"], case_sensitive=False),
    default="yaml",
    show_default=True,
    help="With json, a worker's settings go to standard error.",
)
def convert(file: str, form: str) -> None:
    """Print a file of Katib, Kubeflow Trainer, NNI or W&B as a study file.

    What is substituted or dropped is named on standard error. Exits 2 if the file cannot be converted.
    """
    from tunery import loader
    from tunery.studyfile.layout import as_yaml
    from tunery.warning import warn
    from tunery_cli.output.tables import print_json
    from tunery_cli.output.terminal import note
    from tunery_server.studies.spec.definition import Definition

    loaded = loader.load(file)
    if not (converted := loaded.converted):
        raise InvalidArgumentError("this is a study file already, and no other tuner's", place=file)
    try:
        warn(Definition(loaded.spec).warnings)
    except InvalidArgumentError as error:
        raise loaded.locate(error) from None
    workers = {"workers": converted.workers}
    if form == "json":
        print_json(converted.study)
        if converted.workers:
            note(f"for config.yaml: {json.dumps(workers, ensure_ascii=False)}")
        return
    click.echo(as_yaml(converted.study).encode(), nl=False)
    if converted.workers:
        click.echo(textwrap.indent(f"\nFor config.yaml:\n{as_yaml(workers)}", "# ").encode(), nl=False)
