"""Search spaces, the algorithms that choose points in them, and the rules that stop a trial early."""

from tunery_server.search.algorithm import Algorithm, Observation
from tunery_server.search.catalog import make_algorithm, make_stopper
from tunery_server.search.points import Point, point_key
from tunery_server.search.space import Space
from tunery_server.search.stopper import Standing, Stopper

__all__ = [
    "Algorithm",
    "Observation",
    "Point",
    "Space",
    "Standing",
    "Stopper",
    "make_algorithm",
    "make_stopper",
    "point_key",
]
