import pytest

pytest.register_assert_rewrite("tunery_workers.contract")
