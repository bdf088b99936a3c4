"""Counts the points of a conditional space, and finds the point of a given number (unranking), without listing them.

The conditions make a graph of the parameters. Its connected components are independent, so their counts multiply. In a
component, the first parameter's values fall into intervals that switch off the same others. What an interval leaves on
splits into smaller components, and the intervals' counts add up. A set of parameters is an int, with a bit for each.

Where a `when` has several alternatives, each is a node of the graph too, between its parents and its parameter. It is
switched off like a parameter, and its parameter goes with the last of them. Once one holds they are all dropped, so a
parameter that has none left in its component is active.

Studies store their position in this order, so it must not change.
"""

import bisect
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tunery.errors import InvalidArgumentError
from tunery_server.search.space.conditions import Condition

# Counting is exponential at worst, where many parameters share many parents. A chain of 1,000 takes half of this.
_MAX_WORK = 1_000_000


class _Interval(NamedTuple):
    start: int
    length: int
    components: list[int]


class Lattice:
    """`counts` gives each parameter's number of values, parents first."""

    def __init__(self, counts: Mapping[str, int], conditions: Mapping[str, Condition]) -> None:
        self._names = list(counts)
        self._counts = list(counts.values())
        places = {name: place for place, name in enumerate(counts)}
        self._children: list[dict[int, frozenset[int]]] = [{} for _ in counts]
        self._linked = [0] * len(counts)
        self._subtree = [1 << place for place in range(len(counts))]
        """What is switched off together with each node."""
        self._alternatives: dict[int, int] = {}
        """For each parameter that has several, children first."""
        self._work = 0
        for name, child in reversed(places.items()):
            alternatives = conditions[name].alternatives
            for alternative in alternatives:
                node = self._add_alternative(child) if len(alternatives) > 1 else child
                for parent_name, indices in alternative:
                    parent = places[parent_name]
                    self._children[parent][node] = indices
                    self._subtree[parent] |= self._subtree[node]
                    self._link(parent, node)

        self._roots = self._connected_components((1 << len(self._linked)) - 1)
        self._intervals: dict[int, list[_Interval]] = {}
        waiting = set(self._roots)
        while waiting:
            component = waiting.pop()
            intervals = self._intervals[component] = list(self._branch_on_first(component))
            waiting.update(
                part for interval in intervals for part in interval.components if part not in self._intervals
            )

        self._offsets: dict[int, list[int]] = {}
        for component in sorted(self._intervals, key=int.bit_count):
            sizes = (interval.length * self._size(interval.components) for interval in self._intervals[component])
            self._offsets[component] = list(itertools.accumulate(sizes, initial=0))
        self.size = self._size(self._roots)
        self.reachable = frozenset(self._names[_first(component)] for component in self._intervals)
        """The parameters that are active in some point."""

    def unrank(self, number: int) -> dict[str, int]:
        """The index of each active parameter's value. The last component changes fastest."""
        indices = {}
        waiting = [(self._roots, number)]
        while waiting:
            components, number = waiting.pop()
            for component in reversed(components):
                offsets = self._offsets[component]
                number, within = divmod(number, offsets[-1])
                which = bisect.bisect_right(offsets, within) - 1
                interval = self._intervals[component][which]
                index, rest = divmod(within - offsets[which], self._size(interval.components))
                indices[self._names[_first(component)]] = interval.start + index
                waiting.append((interval.components, rest))
        return indices

    def _add_alternative(self, child: int) -> int:
        node = len(self._linked)
        self._spend(node // 100)
        self._linked.append(0)
        self._subtree.append(1 << node)
        self._link(node, child)
        self._alternatives[child] = self._alternatives.get(child, 0) | 1 << node
        return node

    def _link(self, one: int, other: int) -> None:
        self._linked[one] |= 1 << other
        self._linked[other] |= 1 << one

    def _size(self, components: list[int]) -> int:
        return math.prod(self._offsets[component][-1] for component in components)

    def _branch_on_first(self, component: int) -> Iterator[_Interval]:
        parent = _first(component)
        children = {child: indices for child, indices in self._children[parent].items() if component >> child & 1}
        switched_on: dict[int, int] = {}
        for child, indices in children.items():
            self._spend(len(indices))
            for index in indices:
                switched_on[index] = switched_on.get(index, 0) | 1 << child
        edges = sorted({0, self._counts[parent], *switched_on, *(index + 1 for index in switched_on)})
        splits: dict[int, list[int]] = {}
        for start, end in itertools.pairwise(edges):
            on = switched_on.get(start, 0)
            if on not in splits:
                self._spend(len(children) // 4)
                left = component ^ 1 << parent
                for child in children:
                    if not on >> child & 1:
                        left &= ~self._subtree[child]
                splits[on] = self._connected_components(self._settle_alternatives(component, left))
            yield _Interval(start, end - start, splits[on])

    def _settle_alternatives(self, before: int, left: int) -> int:
        """`left`, less the parameters that have just lost their last alternative, and less the decided alternatives."""
        self._spend(len(self._alternatives) // 4)
        for child, alternatives in reversed(self._alternatives.items()):
            if not before & alternatives:
                continue
            if not left & alternatives:
                left &= ~self._subtree[child]
            elif any(self._linked[node] & left == 1 << child for node in _places(left & alternatives)):
                left &= ~alternatives
        return left

    def _connected_components(self, members: int) -> list[int]:
        self._spend(members.bit_count() + 1)
        components = []
        while members:
            before, frontier = members, members & -members
            while frontier:
                place = _first(frontier)
                members ^= 1 << place
                frontier = (frontier | self._linked[place]) & members
            components.append(before ^ members)
        return components

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            raise InvalidArgumentError(
                "the `when` conditions are too entangled to count the points; let fewer parameters share several "
                "parents, for example by making those parents one categorical parameter",
                "parameters",
            )


def _places(members: int) -> Iterator[int]:
    while members:
        yield _first(members)
        members &= members - 1


def _first(members: int) -> int:
    return (members & -members).bit_length() - 1
