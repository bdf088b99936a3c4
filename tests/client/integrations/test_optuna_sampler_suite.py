"""Optuna's own tests for a sampler."""

import pytest
from optuna.testing import pytest_samplers as suite

from tunery.integrations.optuna import TunerySampler


class TestTunerySampler(suite.BasicSamplerTestCase, suite.RelativeSamplerTestCase, suite.MultiObjectiveSamplerTestCase):
    @pytest.fixture
    def sampler(self):
        return lambda: TunerySampler(seed=0)
