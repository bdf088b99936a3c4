"""`tunery convert`."""

import io
import json
import re
import textwrap
from typing import Any

import click

from tunery.errors import InvalidArgumentError

WIDTH = 96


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


def as_yaml(mapping: dict[str, Any]) -> str:
    from ruamel.yaml import YAML

    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 1 << 30
    yaml.dump(_laid_out(mapping, 0), text)
    return text.getvalue()


def _laid_out(value: Any, depth: int) -> Any:
    """As a person would write it: what is short and flat on one line, and text of several lines as a block."""
    from ruamel.yaml.comments import CommentedMap, CommentedSeq
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString, SingleQuotedScalarString

    if isinstance(value, str):
        if "\n" in value and value.replace("\n", "").isprintable() and not value[0].isspace():
            return LiteralScalarString(value)
        # Bare, much else would be taken for a slip: "0,5", a curly quote, a template's braces.
        if re.fullmatch(r"[A-Za-z_/][-\w./]*", value):
            return value
        has_escapes = re.search(r'["\\]', value) and value.isprintable()
        return (SingleQuotedScalarString if has_escapes else DoubleQuotedScalarString)(value)
    laid: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        laid = CommentedMap({_laid_out(key, 0): _laid_out(item, depth + 1) for key, item in value.items()})
    elif isinstance(value, list | tuple):
        laid = CommentedSeq(_laid_out(item, depth + 1) for item in value)
    else:
        return value
    shown = repr(value)
    if depth and 2 * depth + len(shown.replace("'", "")) <= WIDTH and not re.search(r"[ \[]\{'|\\n", shown):
        laid.fa.set_flow_style()
    return laid
