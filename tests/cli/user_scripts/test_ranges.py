import pytest

from tunery import loader
from tunery.analysis.parameter_kinds import Kind, kind_of
from tunery_cli.user_scripts.argparse_options import read_options
from tunery_cli.user_scripts.ranges import propose
from tunery_server.search import Space


@pytest.fixture
def options(tmp_path):
    def read(*declarations, before=""):
        (tmp_path / "train.py").write_text(before + "".join(f"\np.add_argument({each})" for each in declarations))
        return read_options(tmp_path / "train.py", tmp_path)

    return read


def proposed(option, **more):
    kind, is_usual = kind_of(option.flags[0][2:], str(option.literal("help")), **more)
    return propose(option, kind, is_usual=is_usual)


@pytest.mark.parametrize("kind", Kind)
def test_every_range_is_valid_and_holds_its_default(options, kind):
    defaults = [-1, 0, 1, 2, 3, 31, 10**9, -0.5, 0.0, 5e-324, 1e-8, 0.0123, 0.3, 0.5, 0.9, 0.99999, 1.0, 1.234, 20.0]
    made = [propose(each, kind, is_usual=False) for each in options(*(f"'--x', default={d}" for d in defaults))]
    parameters = {f"x{index}": each for index, each in enumerate(made) if each}
    space = Space(loader.load({"parameters": parameters}).spec.parameters)
    assert space.defaults == {name: defaults[int(name[1:])] for name in parameters}
    assert len(parameters) >= 14
    assert all(dimension.count > 1 for dimension in space.dimensions.values())


@pytest.mark.parametrize(
    ("declaration", "low", "high"),
    [
        ("'--subsample', type=float, default=1", 0.5, 1),
        ("'--colsample-bytree', type=float, default=0.8", 0.5, 1),
        ("'--featureFraction', type=float", 0.5, 1),
        ("'--eta', type=float, default=0.3", 0.03, 1),
        ("'--lr', type=float, default='5e-5'", 5e-6, 5e-4),
        ("'--lr', type=float, default=20", 2, 200),
        ("'--attn_dropout', type=float, default=0", 0, 0.5),
        ("'--gamma', type=float, default=0.99", 0.95, 0.999),
        ("'--flip', type=float, default=1.0, help='Probability of a flip'", 0.7, 1),
        ("'--mlp-ratio', type=float, default=4", 0.4, 40),
        ("'--unheard-of', type=float, default=1 / 4", 0.025, 1),
        ("'--min-samples-leaf', type=int, default=3", 1, 12),
        ("'--min-samples-split', type=int, default=2", 2, 10),
        ("'--layers', type=int, choices=range(1, 5)", 1, 4),
    ],
)
def test_a_range_suits_what_the_option_is(options, declaration, low, high):
    parameter = proposed(*options(declaration))
    assert (parameter["min"], parameter["max"]) == (low, high)


def test_gamma_is_a_penalty_among_the_options_of_trees(options):
    (gamma,) = options("'--gamma', type=float, default=0.9")
    assert proposed(gamma)["max"] < 1 < proposed(gamma, has_trees=True)["max"]


def test_a_default_that_means_no_limit_is_a_category(options):
    parameter = proposed(*options("'--max_depth', type=int, default=-1"))
    assert parameter == {"type": "categorical", "values": [-1, 4, 6, 8, 12], "default": -1}


def test_a_default_is_found_in_a_constant_or_in_set_defaults(options):
    declarations = "'--a', default=RATE", "'--b-c', default=1", "'--d', default=2 ** 5", "'--e', default=TWICE"
    found = options(*declarations, before="RATE = 3e-4\nTWICE = 1\nTWICE = 2\np.set_defaults(b_c=7)")
    assert {each.flags[0]: each.literal("default") for each in found} == {
        "--a": 3e-4,
        "--b-c": 7,
        "--d": 32,
        "--e": None,
    }


@pytest.mark.parametrize("default", ["9 ** 9 ** 9", "1 / 0", "'a' * 9", "f()", "-None", "1e999", "(-8) ** 0.5"])
def test_a_default_that_is_no_plain_number_gives_no_range(options, default):
    assert proposed(*options(f"'--x', type=float, default={default}")) is None
