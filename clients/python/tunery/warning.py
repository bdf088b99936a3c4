"""Warnings for the user, on the logger `tunery`."""

import logging
from collections.abc import Iterable


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        logging.getLogger("tunery").warning("%s", warning)
