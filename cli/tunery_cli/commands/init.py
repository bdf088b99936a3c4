"""`tunery init`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from tunery.analysis.parameter_kinds import Kind, kind_of
from tunery.errors import InvalidArgumentError
from tunery_cli.output.terminal import note, say
from tunery_cli.user_scripts.argparse_options import ArgparseOption, read_options
from tunery_cli.user_scripts.printed_metrics import Objective, guess_objective
from tunery_cli.user_scripts.ranges import ANY_LEARNING_RATE, Parameter, propose
from tunery_cli.user_scripts.training_libraries import LibraryUse

_STUDY = """\
name: {name}

# Your program prints its result, as in `epoch=3 loss=0.25`.
objective: {{metric: {metric}, goal: {goal}}}

# The types are float, int, discrete (ordered numbers) and categorical. The defaults make the first trial.
{unchosen}parameters:
{parameters}

budget: {{max_trials: 20, parallel: 1}}
{early_stopping}

run:
  # trial.args is --name=value for each parameter. For Hydra, write trial.overrides.
  command: [python, {program}, "{{{{ trial.args }}}}"{arguments}]
  # config: train.yaml           # each trial gets a copy with its parameters in it, as "{{{{ trial.config }}}}"
  # setup: conda activate ml
  # workers: [local]             # or those that your config.yaml names
"""
_TRAINER_PARAMETERS: dict[str, Parameter] = {
    "learning_rate": {"type": "float", "min": 5e-6, "max": 5e-4, "scale": "log", "default": 5e-5},
    "weight_decay": {"type": "float", "min": 0, "max": 0.3, "default": 0},
}
_TRAINER_ARGUMENTS = ["--seed={{ trial.seed }}", "--output_dir={{ trial.output_dir }}", "--eval_strategy=epoch"]
_NO_STOPPING = "# No early_stopping: boosted trees with a low learning rate lag for many rounds, and often win."
_UNCHOSEN = "# Those in comments seldom repay tuning. Each one that you add makes the search longer.\n"


class _Candidate(NamedTuple):
    """An option that could be a parameter."""

    name: str
    parameter: Parameter
    kind: Kind
    is_usual: bool
    option: ArgparseOption


@click.command()
@click.argument("file", default="study.yaml", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--program", metavar="SCRIPT", default="train.py", show_default=True, help="The script, from the file's folder."
)
def init(file: Path, program: str) -> None:
    """Write a first study file to edit. A script's argparse options become its parameters."""
    from tunery_cli.user_scripts.bool_options import bool_warning

    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InvalidArgumentError(f"{file} is to be a YAML file; name a script with --program")
    declared = read_options(file.parent / program, file.parent)
    options = _by_name(declared)
    candidates = list(_candidates(options))
    chosen = _chosen(candidates)
    lines = [f"  {'' if each in chosen else '# '}{each.name}: {_flow(each.parameter)}" for each in candidates]
    seeds = [name for name in options if kind_of(name, "")[0] is Kind.SEED]
    arguments = [f"--{seed}={{{{ trial.seed }}}}" for seed in seeds]
    library = LibraryUse(file.parent / program, file.parent)
    if library.takes_trainer_arguments:
        lines += [f"  {name}: {_flow(each)}" for name, each in _TRAINER_PARAMETERS.items() if name not in options]
        arguments = list(dict.fromkeys([*arguments, *_TRAINER_ARGUMENTS]))
    lines = lines or [f"  lr: {_flow(ANY_LEARNING_RATE)}"]
    name = re.sub(r"[^\w.-]+", "-", file.resolve().parent.name)[:100] or "first"
    guess = guess_objective(file.parent / program, file.parent, library.printed_metrics())
    objective = guess or Objective("loss", "minimize")
    text = _STUDY.format(
        metric=json.dumps(objective.metric),
        goal=objective.goal,
        unchosen=_UNCHOSEN if len(chosen) < len(candidates) else "",
        early_stopping=_NO_STOPPING if library.boosts_trees else "early_stopping: auto",
        name=json.dumps(name),
        parameters="\n".join(lines),
        program=json.dumps(program),
        arguments="".join(f", {json.dumps(argument)}" for argument in arguments),
    )
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except OSError as error:
        raise InvalidArgumentError(f"cannot write {file}: {error.strerror}") from None
    for each in candidates:
        if each.option.has_bool_type:
            note(f"before you tune `{each.name}`, mend {bool_warning(each.option, f'--{each.name}', 'false')}")
    if guess is None:
        note(f"found no metric that {program} prints; check the objective")
    passed = {f"--{name}" for name in (*seeds, *(each.name for each in chosen))}
    required = [each.flags for each in declared if each.literal("required") is True and passed.isdisjoint(each.flags)]
    if missing := dict.fromkeys(flags[-1] for flags in required if flags):
        note(f"the script requires {', '.join(missing)}; give {'it' if len(missing) == 1 else 'them'} in `command`")
    say(f"wrote {file}, to {objective.goal} `{objective.metric}`; edit it, and then: tunery run {file}")


def _by_name(options: list[ArgparseOption]) -> dict[str, ArgparseOption]:
    """Those that take one value, as `--name=value`."""
    named = {}
    for option in options:
        name = next((flag[2:] for flag in option.flags if re.fullmatch(r"--[A-Za-z][-\w.]*", flag)), None)
        stores = "action" not in option.keywords or option.literal("action") == "store"
        if name and stores and ("nargs" not in option.keywords or option.literal("nargs") == "?"):
            named[name] = option
    return named


def _candidates(options: dict[str, ArgparseOption]) -> Iterator[_Candidate]:
    has_trees = any(kind_of(name, "")[0] in (Kind.DEPTH, Kind.LEAF_COUNT, Kind.SHRINKAGE) for name in options)
    for name, option in options.items():
        kind, is_usual = kind_of(name, str(option.literal("help") or ""), has_trees=has_trees)
        if kind not in (Kind.SEED, Kind.PLUMBING) and (parameter := propose(option, kind, is_usual=is_usual)):
            yield _Candidate(name, parameter, kind, is_usual and not option.has_bool_type, option)


def _chosen(candidates: list[_Candidate]) -> list[_Candidate]:
    """Those that the file tunes. It has the others as comments."""
    # An option with `type=bool` has to be mended first, and longer training nearly always wins.
    sound = [each for each in candidates if not each.option.has_bool_type and each.kind is not Kind.DURATION]
    return [each for each in candidates if each.is_usual] or sound or candidates


def _flow(parameter: Parameter) -> str:
    entries = [f"{key}: {value if key in ('type', 'scale') else _yaml(value)}" for key, value in parameter.items()]
    return f"{{{', '.join(entries)}}}"


def _yaml(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    return json.dumps(value).replace("e-0", "e-") if isinstance(value, float) else json.dumps(value)
