"""The recipes' libraries are too large to install here, so their study files are checked against recorded output.

Each file in `recipe_logs` is from one run of the recipe's script: Lightning 2.6, Transformers 5.27, Keras 3.16 on
PyTorch, XGBoost 3.2, LightGBM 4.7 and Stable-Baselines3 2.9. A path was taken out of one. After a change to a script,
record its output and its result again.
"""

from pathlib import Path

import pytest

from tests.manual.pages import blocks
from tests.rig import ROOT, cli, cli_json, write_files
from tunery import loader
from tunery_cli.user_scripts.argparse_options import read_options
from tunery_server.studies.spec.definition import Definition

LOGS = Path(__file__).with_name("recipe_logs")
# What the library itself held for the model that the script saved, and half of the last digit that it printed.
RESULTS = {
    "lightning": (0.30211034417152405, 0),
    "finetune": (0.5471389293670654, 5e-5),
    "keras": (0.45951661467552185, 5e-5),
    "xgboost": (0.09790503002468731, 5e-6),
    "lightgbm": (0.1208161409208981, 5e-7),
    "cartpole": (141.5, 5e-3),
}


def recipes():
    """By the study's name, its files."""
    found = {}
    for page in sorted(ROOT.glob("docs/recipes/*.md")):
        scripts, studies = (
            [block.text for block in blocks(page) if block.introduction == f"`{name}`:"]
            for name in ("train.py", "study.yaml")
        )
        assert studies, page
        for script, study in zip(scripts, studies, strict=True):
            found[study.split()[1]] = {"train.py": script, "study.yaml": study}
    return found


RECIPES = recipes()


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipes_study_reads_the_result_of_the_model_that_its_script_saves(name, tmp_path):
    file = write_files(tmp_path, RECIPES[name]) / "study.yaml"
    (log,), (objective,) = LOGS.glob(f"{name}.*"), loader.load(file).spec.objectives
    expected, error = RESULTS[name]
    assert cli_json("validate", file, "--log", log)["metrics"][objective.metric] == pytest.approx(expected, abs=error)
    assert not cli("validate", file).stderr


@pytest.mark.parametrize("name", sorted(RECIPES.keys() - {"finetune"}))  # Its options are those of the library.
def test_a_recipes_study_starts_from_its_scripts_defaults_and_passes_the_seed(name, tmp_path):
    write_files(tmp_path, RECIPES[name])
    definition = Definition(loader.load(tmp_path / "study.yaml").spec)
    defaults = {each.flags[0][2:]: each.literal("default") for each in read_options(tmp_path / "train.py", tmp_path)}
    seed = definition.spec.run.command[-1].removeprefix("--").removesuffix("={{ trial.seed }}")
    assert defaults == definition.space.default_point() | {seed: 0}


@pytest.mark.parametrize("name", ["lightning", "finetune", "keras", "cartpole"])
def test_init_finds_the_objective_of_a_recipes_script(name, tmp_path):
    write_files(tmp_path, RECIPES[name])
    cli("init", tmp_path / "drafted.yaml")
    (drafted,) = loader.load(tmp_path / "drafted.yaml").spec.objectives
    assert drafted.metric in ("val_loss", "val_accuracy", "eval_loss", "mean_reward")
    if name != "lightning":  # Its record is the logger's file, and not what it printed.
        cli("validate", tmp_path / "drafted.yaml", "--log", LOGS / f"{name}.log")
