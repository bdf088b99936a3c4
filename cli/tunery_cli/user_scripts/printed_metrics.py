"""Guesses a study's objective from the texts that a Python script prints, or has its training library print."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tunery_cli.user_scripts.modules import parsed_modules

_VALUE = "{}"
_PRINTING = re.compile(r"(.*\.)?(p?print|info|set_postfix|set_description|(tqdm|p?bar|stdout|stderr)\.write)")
_VALIDATION = "validation|valid|val|dev|eval|cv"
_SPLIT = f"{_VALIDATION}|test|training|train"
_HIGHER_IS_BETTER = (
    r"accuracy|acc|acc@?1|(?:roc_)?auc|auroc|f1|m?iou|dice|map|bleu|r2|psnr|(?:episode_|mean_)?reward|ep_rew_mean"
)
_LOWER_IS_BETTER = "error|err|r?mse|mae|mape|perplexity|ppl|wer|cer"
_LOSS = "(?:log_?)?loss|nll"
_PAIR = re.compile(
    rf"""(?<![\w/.-])
    (?P<name>
        (?:(?P<before>{_SPLIT})(?:\ set)?[ _/.-]?)?
        (?:(?P<higher>{_HIGHER_IS_BETTER})|{_LOWER_IS_BETTER}|(?P<loss>{_LOSS}))
        (?:[ _-]score)?
        (?:[_/](?P<after>{_SPLIT}))?
    )
    (?:\s*[=:]|(?(before)\ |(?!)))\s*  # `val loss 0.25` needs no colon.
    (?:\{{[^{{}}]*\}}|%[\d.]*[fgs])
    (?!/|\.\w)  # Neither a count, as in 98/100, nor a part of a file's name.
    """,
    re.IGNORECASE | re.VERBOSE,
)


class Objective(NamedTuple):
    metric: str
    goal: str


def guess_objective(script: Path, folder: Path, library_metrics: Iterable[str]) -> Objective | None:
    """A metric of the validation, or else of the test, since a training loss rewards overfitting."""
    texts = [text for _, tree in parsed_modules(script, folder) for text in _texts(tree)]
    texts += [f"{name}={_VALUE}" for name in library_metrics]
    pairs = [pair for text in texts for pair in _PAIR.finditer(text) if _may_be_metric(pair)]
    best = min(pairs, key=_preference, default=None)
    return Objective(best["name"], "maximize" if best["higher"] else "minimize") if best else None


def _may_be_metric(pair: re.Match[str]) -> bool:
    """`Error: {}` mostly begins a message."""
    return pair["name"].lower() not in ("error", "err")


def _preference(pair: re.Match[str]) -> tuple[int, bool]:
    """A loss comes last in its split, since parameters such as label smoothing change what it measures."""
    heading = re.match(rf"\W*({_SPLIT})\b", pair.string, re.IGNORECASE)
    split = (pair["before"] or pair["after"] or (heading[1] if heading else "")).lower()
    order = 0 if re.fullmatch(_VALIDATION, split) else {"test": 1, "": 2}.get(split, 3)
    return order, bool(pair["loss"])


def _texts(tree: ast.Module) -> Iterator[str]:
    """What it prints, with a placeholder wherever a value goes."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and _prints(node):
            yield " ".join(map(_text, node.args))
            yield from (f"{key}={_VALUE}" for key in _keys(node))


def _prints(call: ast.Call) -> bool:
    if not _PRINTING.fullmatch(_dotted_name(call.func)):
        return False
    return all(_dotted_name(each.value).endswith(("stdout", "stderr")) for each in call.keywords if each.arg == "file")


def _dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _text(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=str() as text):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_text, parts))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _text(left) + _text(right)
        case ast.BinOp(left=template, op=ast.Mod()) | ast.Call(func=ast.Attribute(value=template, attr="format")):
            return _text(template)
    return _VALUE


def _keys(call: ast.Call) -> Iterator[str]:
    for node in ast.walk(call):
        match node:
            case ast.Dict(keys=keys):
                yield from (_text(key) for key in keys if key)
            case ast.keyword(arg=str() as name):
                yield name
