import pytest

import hint_adaptive as ha


@pytest.fixture(scope="session")
def explore():
    def explore(model, parameters, budget=300, **settings):
        if isinstance(parameters, str):
            parameters = dict.fromkeys(parameters, (0, 1))
        return ha.explore(model, parameters, budget=budget, workers=0, progress=False, **settings)

    return explore
