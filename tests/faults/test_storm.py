"""One test, since each process that ran a part of it would start a PostgreSQL of its own."""

import contextlib
import os

import pytest

from tests import rig
from tests.faults.postgres import Postgres
from tests.faults.storm import WEIGHTS, Storm, plan


@pytest.mark.timeout(420)
def test_every_promise_holds_under_faults_but_not_without_its_defence(tmp_path_factory):
    if not os.environ.get("TUNERY_TEST_POSTGRES"):
        rig.missing("no PostgreSQL: this test starts its own, where TUNERY_TEST_POSTGRES shows that it is installed")
    with contextlib.closing(Postgres()) as server:

        def run(faults, **options):
            return Storm(server, tmp_path_factory.mktemp("storm"), seed=1, **options).run(faults)

        report = run(plan(len(WEIGHTS), seed=1))
        assert (report.breaches, report.faults.keys()) == ({}, WEIGHTS.keys())
        breaches = run(["drop a reply"] * 20, without="request-ids", managers=1, workers=["local"]).breaches
        assert "no acknowledged write or output is lost or doubled" in breaches
        breaches = run(["freeze before a submit"] * 20, without="fencing", managers=2, workers=["local"] * 2).breaches
        assert "only a study's driver writes its runs" in breaches
        breaches = run(["drop a reply"] * 5, without="slots", managers=1, workers=["local"] * 3).breaches
        assert "no budget is exceeded" in breaches
