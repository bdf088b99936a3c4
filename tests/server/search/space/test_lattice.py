import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.server.search.spaces import floats, ints, space_of
from tunery.values import canonical
from tunery_server.search import Space


def points(space):
    return [space.point_at(index) for index in range(space.size)]


@st.composite
def conditional_tables(draw):
    table = {}
    for name in draw(st.permutations("abcdef"))[: draw(st.integers(1, 6))]:
        when = []
        for _ in range(draw(st.integers(0, 3)) if table else 0):
            parents = draw(st.lists(st.sampled_from(list(table)), min_size=1, max_size=3, unique=True))
            when.append({parent: draw(st.sets(st.sampled_from(table[parent][0]), min_size=1)) for parent in parents})
        table[name] = (range(draw(st.integers(1, 3))), when)
    return table


@given(conditional_tables(), st.randoms(use_true_random=True))
def test_the_lattice_agrees_with_trying_every_combination(table, rng):
    expected = set()
    for combination in itertools.product(*(values for values, _ in table.values())):
        point = {}
        for (name, (_, when)), value in zip(table.items(), combination, strict=True):
            if not when or any(all(point.get(parent) in some for parent, some in each.items()) for each in when):
                point[name] = value
        expected.add(canonical(point))
    space = Space({name: ints(0, values[-1], when=when) for name, (values, when) in table.items()})
    assert sorted(map(canonical, points(space))) == sorted(expected)
    drawn = space.sample(rng)
    assert canonical(drawn) in expected
    assert list(drawn) == sorted(drawn)
    assert space.admit(drawn) == drawn


def test_a_huge_space_is_counted_and_indexed_without_listing_it():
    space = space_of(a=ints(0, 2**62), b=ints(1, 10**18, when={"a": [7]}), c=ints(0, 9))
    assert space.size == (2**62 + 10**18) * 10
    assert space.point_at(75) == {"a": 7, "b": 1, "c": 5}
    assert space.point_at(space.size - 1) == {"a": 2**62, "c": 9}
    for index in (-1, space.size):
        with pytest.raises(IndexError):
            space.point_at(index)


def test_a_chain_as_long_as_the_limit_works():
    space = Space({f"p{n}": ints(0, 1, when={f"p{n - 1}": [1]} if n else None) for n in range(1000)})
    assert space.size == 1001
    assert list(space.point_at(1000).values()) == [1] * 1000


def test_a_parameter_with_many_alternatives_is_counted_without_listing_their_combinations():
    parents = {f"p{n}": ints(0, 1) for n in range(100)}
    assert Space(parents | {"x": ints(0, 2, when=[{name: [1]} for name in parents])}).size == 1 + 3 * (2**100 - 1)


def test_only_a_continuous_parameter_that_can_be_active_makes_the_space_infinite():
    parents = {"a": ints(0, 1), "b": ints(0, 1, when={"a": [0]})}
    assert space_of(**parents, c=floats(0, 1, when={"a": [0], "b": [0]})).size is None
    assert space_of(**parents, c=floats(0, 1, when={"a": [1], "b": [0]})).size == 3
