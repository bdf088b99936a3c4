from tests.server.search.spaces import algorithm_for, categorical, floats, pending, space_of
from tunery_server.search import Observation, Suggester
from tunery_server.search.algorithms.gp.branches import rival_branch

SPACE = space_of(
    kind=categorical("a", "b", "c"),
    x=floats(0, 1, when={"kind": ["a"]}),
    y=floats(0, 1, when={"kind": ["b"]}),
    z=floats(0, 1, when={"kind": ["c"]}),
)
SETTLED = [0.5, 0.2, 0.1, 0.1001, 0.11, 0.12, 0.1002, 0.13]


def results(**losses):
    pairs = [(kind, loss) for kind, own in losses.items() for loss in own]
    return [
        Observation(number, {"kind": kind, "xyz"["abc".index(kind)]: number / 50}, (loss,), pending=False)
        for number, (kind, loss) in enumerate(pairs, 1)
    ]


def rival(space=SPACE, **losses):
    branch = rival_branch(space, done := results(**losses), done)
    return branch and branch.parents["kind"]


def test_the_nearest_rival_is_tuned_once_the_leader_has_settled():
    assert rival(a=SETTLED, b=[5], c=[1]) == "c"


def test_a_leader_that_still_gains_keeps_its_trials():
    assert rival(a=[*SETTLED, 0.05], b=[1]) is None


def test_a_rival_gets_half_as_many_trials_as_the_leader_at_most():
    assert (rival(a=SETTLED, b=[1, 2, 3]), rival(a=SETTLED, b=[1, 2, 3, 4])) == ("b", None)


def test_a_fixed_parent_has_no_rival():
    assert rival(SPACE.fixing({"kind": "a"}), a=SETTLED, b=[1]) is None


def test_gp_gives_a_trial_to_a_rival_that_its_model_has_written_off():
    done = results(a=[*SETTLED, 0.14], b=[50, 51, 52], c=[60, 61, 62, 63, 64])
    (suggester := Suggester(algorithm_for(SPACE, "gp"))).observe(done)
    assert pending(suggester, done)[0].point["kind"] == "b"
