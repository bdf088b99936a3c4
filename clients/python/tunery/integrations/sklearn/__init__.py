"""`TunerySearchCV`, which stands in for scikit-learn's `RandomizedSearchCV`."""

from tunery.extras import import_extra

import_extra("sklearn", "sklearn")

from tunery.integrations.sklearn.search_cv import TunerySearchCV  # noqa: E402

__all__ = ["TunerySearchCV"]
