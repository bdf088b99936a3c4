"""The commands that help to write a study file."""

import sys

import click

from tunery.errors import InvalidArgumentError
from tunery_cli.terminal import say


@click.command()
@click.argument("file")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "yaml"], case_sensitive=False),
    default="text",
    show_default=True,
    help="json and yaml print the study in normal form, with its defaults.",
)
def validate(file: str, form: str) -> None:
    """Check a study file alone, not its workers or paths."""
    from tunery import studyfile
    from tunery_cli.tables import print_json
    from tunery_server.studies.definition import Definition

    loaded = studyfile.load(file)
    try:
        definition = Definition(loaded.spec)
    except InvalidArgumentError as error:
        raise loaded.locate(error) from None
    if form == "json":
        print_json(studyfile.to_dict(definition.spec))
    elif form == "yaml":
        from ruamel.yaml import YAML

        YAML().dump(studyfile.to_dict(definition.spec), sys.stdout)
    else:
        say(f"{file}: study `{definition.spec.name}` is valid")


@click.command()
def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from importlib import resources

    click.echo((resources.files("tunery") / "study.schema.json").read_text(encoding="utf-8"), nl=False)
