"""Guesses what a parameter or a script's option is for, from its name and its help."""

import re
from enum import Enum, auto


class Kind(Enum):
    SEED = auto()
    PLUMBING = auto()
    """Says where, on what or how verbosely the script runs."""
    DURATION = auto()
    LEARNING_RATE = auto()
    SHRINKAGE = auto()
    """The learning rate of boosted trees."""
    WEIGHT_DECAY = auto()
    PENALTY = auto()
    PROBABILITY = auto()
    """Of doing something that 0 turns off, as dropout."""
    FRACTION = auto()
    """Of something of which 1 is all, as a subsample."""
    MOMENTUM = auto()
    """Just below 1, and the nearer the longer its memory."""
    BATCH_SIZE = auto()
    WIDTH = auto()
    DEPTH = auto()
    LEAF_COUNT = auto()
    """Or anything else that a tree needs two of, as samples to split."""
    LEAF_SIZE = auto()
    OTHER = auto()


def _word(words: str) -> str:
    return f"(.+_)?({words})(_.+)?"


_PLUMBING = (
    "seeds?|workers?|n?gpus?|cpus?|cuda|devices?|n?jobs|n?threads?|n?procs?|nodes|port|world_size|(local|node)_rank|"
    "precision|log|logger|logging|print|report|verbose|verbosity|silent|debug|save|checkpoints?|checkpointing|resume|"
    "interval|freq|frequency|every|start_epoch|eval|test|val|valid|validation|inference|folds?|classes|dataset|task|"
    "dir|path|file|backend"
)
# The first that fits the whole name counts. Those marked true are worth tuning in nearly every script.
_KINDS = [
    ("((manual|random|rng)_?)?seed|random_state", Kind.SEED, False),
    (_word(_PLUMBING), Kind.PLUMBING, False),
    ("eta|shrinkage(_rate)?", Kind.SHRINKAGE, True),
    (_word("warmup|min|end|final") + "_?(lr|learning_?rate)", Kind.LEARNING_RATE, False),
    ("(.+_)?(lr|learning_?rate)(_(init|max|[dg]))?", Kind.LEARNING_RATE, True),
    ("(.+_)?(wd|w_?decay|weight_?decay)|l2", Kind.WEIGHT_DECAY, True),
    ("reg_(lambda|alpha)|lambda_l[12]|l[12]_(leaf_)?reg(ularization)?|min_child_weight|c", Kind.PENALTY, True),
    ("lambda|alpha|min_split_(loss|gain)|min_gain_to_split", Kind.PENALTY, False),
    ("drop_?out(_?(rate|p|prob|ratio))?|drop(_rate)?", Kind.PROBABILITY, True),
    ("sub_?sample|col_?sample(_?by_?[a-z]+)?|(feature|bagging)_fraction|max_features", Kind.FRACTION, True),
    ("momentum", Kind.MOMENTUM, True),
    ("(per_(device|gpu)_)?(train_)?(mini_?)?batch(_?size)?|bs", Kind.BATCH_SIZE, True),
    ("max_depth", Kind.DEPTH, True),
    ("(num|max)_leaves|max_leaf_nodes|min_samples_split", Kind.LEAF_COUNT, True),
    ("min_(samples_leaf|data_in_leaf|child_samples)", Kind.LEAF_SIZE, True),
    ("(n|num|max|total)?_?(train_|boost_)?(epochs?|steps|iters?|iterations|rounds?|estimators)", Kind.DURATION, False),
    (_word("keep_prob|frac|fraction|pct|quantile|gae_lambda|tau"), Kind.FRACTION, False),
    (_word("drop|dropout|smoothing|[a-z]*prob|probability|p|ratio"), Kind.PROBABILITY, False),
    (_word("momentum|beta_?[12]?|gamma|decay|discount|rho"), Kind.MOMENTUM, False),
    (
        _word("n?hid|hidden|units|dim|width|n?heads?|channels|filters|emsize|embed|embedding|size|rank"),
        Kind.WIDTH,
        False,
    ),
]


def kind_of(name: str, help_text: str = "", *, has_trees: bool = False) -> tuple[Kind, bool]:
    """The kind, and whether it is usually tuned. Some names mean something else in a script that `has_trees`."""
    words = re.sub(r"[-.]|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if has_trees and words in ("lr", "learning_rate"):
        return Kind.SHRINKAGE, True
    if has_trees and words in ("gamma", "alpha", "lambda"):
        return Kind.PENALTY, True
    if has_trees and words == "drop_rate":  # Only DART boosting reads it.
        return Kind.PROBABILITY, False
    for pattern, kind, is_usual in _KINDS:
        if re.fullmatch(pattern, words):
            return kind, is_usual
    if re.search(r"\bprob(ability)?\b", help_text, re.IGNORECASE):
        return Kind.PROBABILITY, False
    if re.search(r"\b(fraction|proportion)\b", help_text, re.IGNORECASE):
        return Kind.FRACTION, False
    return Kind.OTHER, False
