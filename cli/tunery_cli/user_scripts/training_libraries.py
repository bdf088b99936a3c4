"""What a training library prints and takes for a script, whose own source then has no `print` and no option."""

import ast
from collections.abc import Iterator
from pathlib import Path

from tunery_cli.user_scripts.modules import parsed_modules


class LibraryUse:
    def __init__(self, script: Path, folder: Path) -> None:
        nodes = [node for _, tree in parsed_modules(script, folder) for node in ast.walk(tree)]
        self._calls = [node for node in nodes if isinstance(node, ast.Call)]
        self._imported = {part for node in nodes for name in _imported_names(node) for part in name.split(".")}

    def printed_metrics(self) -> Iterator[str]:
        if self._imported & {"lightning", "pytorch_lightning"}:
            for call in self._named("log", "log_dict"):
                if any(each.arg == "prog_bar" and getattr(each.value, "value", None) for each in call.keywords):
                    yield from (text for first in call.args[:1] for text in _texts(first))
        is_keras = bool(self._imported & {"keras", "tensorflow", "tf_keras"})
        if is_keras and self._given("fit", "validation_data", "validation_split"):
            yield "val_loss"
            metrics = [text for value in self._given("compile", "metrics") for text in _texts(value)]
            yield from (f"val_{name}" for name in metrics if name in ("accuracy", "acc", "mae", "mse"))
        if "transformers" in self._imported and self._given("", "eval_dataset"):
            yield "eval_loss"
        if "stable_baselines3" in self._imported:
            yield "episode_reward" if self._named("EvalCallback") else "ep_rew_mean"

    @property
    def takes_trainer_arguments(self) -> bool:
        """Whether its options are the fields of Hugging Face's `TrainingArguments`."""
        parsed = (node for call in self._named("HfArgumentParser") for node in ast.walk(call))
        return any(_name(node).endswith("TrainingArguments") for node in parsed)

    @property
    def boosts_trees(self) -> bool:
        return bool(self._imported & {"xgboost", "lightgbm", "catboost"})

    def _named(self, *names: str) -> list[ast.Call]:
        return [call for call in self._calls if _name(call.func) in names]

    def _given(self, function: str, *keywords: str) -> list[ast.expr]:
        """The values of these keywords, in calls of that function, or of any."""
        calls = self._named(function) if function else self._calls
        return [each.value for call in calls for each in call.keywords if each.arg in keywords]


def _imported_names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module or ""] if isinstance(node, ast.ImportFrom) else []


def _name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _texts(node: ast.expr | None) -> list[str]:
    """A literal text, or those of a list, or a dict's keys."""
    match node:
        case ast.Constant(value=str() as text):
            return [text]
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Dict(keys=items):
            return [text for item in items for text in _texts(item)]
    return []
