import random
from unittest.mock import Mock

import pytest

from tests.server.search.spaces import floats, space_of
from tunery.errors import InvalidArgumentError
from tunery_server.search.transfer import completed


def test_a_point_that_cannot_be_completed_is_put_to_a_heavy_rule_only_so_often():
    rule = Mock(comparisons=(), is_linear=False, return_value=False, source="x < 0", cost=100_000)
    space = space_of(x=floats(0, 1), y=floats(0, 1)).under([rule], checked=True)
    with pytest.raises(InvalidArgumentError, match="breaks the rule `x < 0`"):
        completed(space, {"x": 0.5}, random.Random(0))
    assert rule.call_count < 110
