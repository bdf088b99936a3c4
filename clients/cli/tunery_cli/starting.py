"""`tunery init`, which writes a first study file."""

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path

import click

from tunery.errors import InvalidArgumentError
from tunery_cli.terminal import say

_USUAL_RANGES = {
    "lr|learning.?rate": "{type: float, min: 1e-5, max: 1e-1, scale: log}",
    "wd|weight.?decay": "{type: float, min: 1e-6, max: 1e-1, scale: log}",
    "dropout(.?rate)?": "{type: float, min: 0, max: 0.5}",
    "momentum": "{type: float, min: 0.5, max: 0.99}",
    "batch(.?size)?": "{type: discrete, values: [16, 32, 64, 128]}",
}
_STUDY = """\
name: {name}

# Your program prints its result, as in `epoch=3 loss=0.25`.
objective: {{metric: loss, goal: minimize}}

# The types are float, int, discrete (ordered numbers) and categorical.
parameters:
{parameters}

budget: {{max_trials: 20, parallel: 1}}
# early_stopping: median

run:
  # trial.args is --name=value for each parameter. For Hydra, write trial.overrides.
  command: [python, {program}, "{{{{ trial.args }}}}"]
  # config: train.yaml           # each trial gets a copy with its parameters in it, as "{{{{ trial.config }}}}"
  # setup: conda activate ml
  # workers: [local]             # or those that your config.yaml names
"""


@click.command()
@click.argument("file", default="study.yaml", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--program", metavar="SCRIPT", default="train.py", show_default=True, help="The script, from the file's folder."
)
def init(file: Path, program: str) -> None:
    """Write a first study file to edit. A script's argparse options become its parameters."""
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InvalidArgumentError(f"{file} is to be a YAML file; name a script with --program")
    options = dict(_options(file.parent / program))
    if not any(is_usual for _, is_usual in options.values()):
        lr = (next(iter(_USUAL_RANGES.values())), True)
        options = {name: (entry, True) for name, (entry, _) in options.items()} or {"lr": lr}
    lines = [f"  {'' if is_usual else '# '}{name}: {entry}" for name, (entry, is_usual) in options.items()]
    name = re.sub(r"[^\w.-]+", "-", file.resolve().parent.name)[:100] or "first"
    text = _STUDY.format(name=json.dumps(name), parameters="\n".join(lines), program=json.dumps(program))
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except OSError as error:
        raise InvalidArgumentError(f"cannot write {file}: {error.strerror}") from None
    say(f"wrote {file}; edit it, and then: tunery run {file}")


def _options(script: Path) -> Iterator[tuple[str, tuple[str, bool]]]:
    """Each option's name, its entry, and whether it is one that is usually tuned. The script is not run."""
    try:
        tree = ast.parse(script.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    for call in ast.walk(tree):
        if not (isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "add_argument"):
            continue
        flags = [str(each.value) for each in call.args if isinstance(each, ast.Constant)]
        if not (name := next((flag[2:] for flag in flags if re.fullmatch(r"--[a-z][-\w.]*", flag)), None)):
            continue
        keywords = {each.arg: each.value for each in call.keywords}
        if "action" in keywords:  # Such as store_true, which takes no value.
            continue
        usual = next((entry for names, entry in _USUAL_RANGES.items() if re.fullmatch(names, name)), None)
        if entry := _entry_around(keywords) if "choices" in keywords or not usual else usual:
            yield name, (entry, bool(usual))


def _entry_around(keywords: dict[str | None, ast.expr]) -> str | None:
    match keywords.get("choices"), keywords.get("default"):
        case ast.List(elts=items) | ast.Tuple(elts=items), _ if all(isinstance(each, ast.Constant) for each in items):
            return f"{{type: categorical, values: {json.dumps([*map(ast.literal_eval, items)], default=str)}}}"
        case _, ast.Constant(value=float(value)) if value > 0:
            return f"{{type: float, min: {value / 10:g}, max: {value * 10:g}, scale: log}}"
        case _, ast.Constant(value=int(value)) if value > 0 and value is not True:
            return f"{{type: int, min: {max(value // 2, 1)}, max: {value * 2}}}"
    return None
