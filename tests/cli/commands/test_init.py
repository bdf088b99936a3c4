import pytest
from click.testing import CliRunner

from tunery import loader
from tunery_cli.main import tunery
from tunery_server.studies.spec.definition import Definition

SCRIPT = """
parser.add_argument("-l", "--learning-rate", type=float)
parser.add_argument("--depth", default=4)
parser.add_argument("--loss", choices=("a", "no"))
parser.add_argument("--data", default="x")
parser.add_argument("--dropout", action="store_true")
parser.add_argument("--batch", type=int, choices=[2, 4])
"""


def test_init_writes_a_valid_study_from_a_scripts_options_and_overwrites_nothing(tmp_path):
    def init(name):
        done = CliRunner().invoke(tunery, ["init", str(tmp_path / name)])
        return done.exit_code or set(Definition(loader.load(tmp_path / name).spec).spec.parameters)

    assert init("bare.yaml") == {"lr"}
    (tmp_path / "train.py").write_text(SCRIPT)
    assert init("study.yaml") == {"learning-rate", "batch"}
    text = (tmp_path / "study.yaml").read_text()
    assert (
        '  # depth: {type: int, min: 2, max: 8, default: 4}\n  # loss: {type: categorical, values: ["a", "no"]}\n'
        in text
    )
    assert "  batch: {type: discrete, values: [2, 4]}\n\n" in text
    assert (init("study.yaml"), init("train.py"), (tmp_path / "study.yaml").read_text()) == (2, 2, text)


def init_for(tmp_path, script):
    (tmp_path / "train.py").write_text(script)
    done = CliRunner().invoke(tunery, ["init", str(tmp_path / "study.yaml")])
    return Definition(loader.load(tmp_path / "study.yaml").spec), done.output


def test_the_first_trial_is_the_scripts_own_setting(tmp_path):
    options = {"learning_rate": 0.3, "subsample": 1.0, "max_depth": 6, "gamma": 0.0}
    others = {"n_estimators": 100, "n_jobs": 4, "eval_batch_size": 8}
    lines = [f"p.add_argument('--{k}', type={type(v).__name__}, default={v})" for k, v in (options | others).items()]
    definition, _ = init_for(tmp_path, "\n".join(lines))
    assert definition.space.default_point() == options
    assert definition.spec.early_stopping.name == "auto"


def test_a_seed_is_passed_and_not_tuned(tmp_path):
    names = ("seed", "data-seed", "layers")
    definition, _ = init_for(tmp_path, "\n".join(f"p.add_argument('--{name}', type=int, default=2)" for name in names))
    assert list(definition.spec.parameters) == ["layers"]
    assert definition.spec.run.command[2:] == ["{{ trial.args }}", "--seed={{ trial.seed }}"]


def test_a_required_option_that_the_study_does_not_pass_is_pointed_out(tmp_path):
    script = "p.add_argument('--lr', type=float, required=True)\np.add_argument('--model', required=True)"
    assert "the script requires --model; give it in `command`" in init_for(tmp_path, script)[1]


@pytest.mark.parametrize(
    ("line", "metric", "maximize"),
    [
        ('print(f"epoch=1 loss={b:.3f} val_acc={a:.3f}")', "val_acc", True),
        ('print(f"test_acc={b} val_loss={a} train_acc={b}")', "val_loss", False),
        ('print("Train accuracy: %.2f, Test accuracy: %.2f" % (b, a))', "Test accuracy", True),
        ('print("loss: {:.2f} | valid rmse: {:.2f}".format(b, a))', "valid rmse", False),
        ('import json; print(json.dumps({"train/loss": b, "val/f1": a}))', "val/f1", True),
        ('print("AUC:", a)', "AUC", True),
        ('print("eval_loss=" + str(a))', "eval_loss", False),
        ('print(f"loss={a}"); path = f"best_val_acc={b}.pt"; text = f"Error: {b}"', "loss", False),
        ('print(f"Validation RMSE score: {a}")', "Validation RMSE score", False),
        ('print(f"Brier score: {a}, error top1: {b}")', "loss", False),
        ('print(f"Train set accuracy: {b} | Validation set loss: {a}")', "Validation set loss", False),
        ('print(f"step 1: train loss {b:.4f}, val loss {a:.4f}")', "val loss", False),
        ('print(f"Train Epoch: 1 Loss: {b}"); print(f"Test set: Average loss: {a}, Accuracy: {a}/{b}")', "loss", False),
        ('print(f"loss={a}, saved val_acc={b}.pt"); print(f"val_f1={b}", file=open("log", "w"))', "loss", False),
        ('print("loss=0.25"); unprinted = {"val_acc": b}', "loss", False),
    ],
)
def test_the_objective_is_the_printed_metric_that_says_most_about_new_data(tmp_path, line, metric, maximize):
    definition, _ = init_for(tmp_path, f"a, b = 0.25, 0.75\n{line}")
    assert [(each.metric, each.maximize) for each in definition.objectives] == [(metric, maximize)]


@pytest.mark.parametrize(
    ("script", "metric", "maximize"),
    [
        (
            "import lightning\nself.log('loss', a, prog_bar=True); self.log('val/acc', a, prog_bar=True)",
            "val/acc",
            True,
        ),
        (
            "import pytorch_lightning\nself.log_dict({'val_loss': a}, prog_bar=True); self.log('val_acc', a)",
            "val_loss",
            False,
        ),
        ("from tensorflow import keras\nm.fit(x, validation_data=v); print(f'test_acc={a}')", "val_loss", False),
        ("import keras\nm.compile(metrics=['accuracy']); m.fit(x, validation_split=0.1)", "val_accuracy", True),
        ("import keras\nm.compile(metrics=['accuracy']); m.fit(x)", "loss", False),
        ("from transformers import Trainer\nTrainer(m, eval_dataset=v)", "eval_loss", False),
        ("from stable_baselines3 import PPO", "ep_rew_mean", True),
        ("m.fit(x, validation_split=0.1, eval_dataset=v); self.log('val_acc', a, prog_bar=True)", "loss", False),
    ],
)
def test_the_objective_may_be_a_metric_that_the_training_library_prints(tmp_path, script, metric, maximize):
    definition, _ = init_for(tmp_path, script)
    assert [(each.metric, each.maximize) for each in definition.objectives] == [(metric, maximize)]


def test_a_script_that_takes_the_trainers_arguments_gets_their_names_and_is_made_to_evaluate(tmp_path):
    definition, _ = init_for(tmp_path, "HfArgumentParser((ModelArguments, Seq2SeqTrainingArguments))")
    assert definition.space.default_point() == {"learning_rate": 5e-5, "weight_decay": 0}
    assert {"--seed={{ trial.seed }}", "--eval_strategy=epoch"} <= set(definition.spec.run.command)


def test_boosted_trees_are_not_stopped_early(tmp_path):
    definition, _ = init_for(tmp_path, "from xgboost import XGBClassifier")
    assert not definition.spec.early_stopping.name
