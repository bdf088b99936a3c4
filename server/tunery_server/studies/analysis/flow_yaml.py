"""A value as one line of a study file."""

import io
import sys

from ruamel.yaml import YAML


def flow_yaml(value: object) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = True, sys.maxsize
    writer.representer.sort_base_mapping_type_on_output = False
    # In a list, a scalar gets the quotes that it needs between brackets, and no mark of a document's end.
    writer.dump([value], text)
    return text.getvalue().strip()[1:-1]
