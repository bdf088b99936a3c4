import pydantic
import pytest

from tunery_workers.azureml import AzureMlSettings

LEAST = {"subscription": "s", "resource_group": "g", "workspace": "w", "compute": "cpu"}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"compute": "Local"}, "Docker"),
        ({"environment": "plain"}, "plain@latest"),
        ({"environment": "plain:1", "image": "plain"}, "either"),
        ({"token": "the-value"}, "does not belong here"),
        ({"client_secret": {"env": "SECRET"}}, "tenant_id"),
        ({"cloud": "Other"}, "cloud_metadata"),
        ({"cloud_metadata": {"resource_manager": "https://127.0.0.1"}}, "active_directory"),
    ],
)
def test_a_mistake_is_explained(given, words):
    with pytest.raises(pydantic.ValidationError, match=words) as failure:
        AzureMlSettings(**LEAST | given)
    assert "the-value" not in str(failure.value)
