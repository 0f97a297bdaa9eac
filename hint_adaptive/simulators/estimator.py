"""A fitted scikit-learn estimator as a model."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators.base import Simulator
from hint_adaptive.simulators.external import numbered, require
from hint_adaptive.simulators.network import Activation, Layer, Network, NotDenseError
from hint_adaptive.study.records import Floats

_ACTIVATIONS: dict[str, Activation] = {
    "identity": np.asarray,
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
    "logistic": lambda values: (1 + np.tanh(values / 2)) / 2,
}
_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


def feature_names(estimator: Any) -> list[str]:
    """Those that it was fitted with, or else scikit-learn's own x0, x1, ..."""
    default = (f"x{k}" for k in range(getattr(estimator, "n_features_in_", 0)))
    return list(getattr(estimator, "feature_names_in_", default))


class Predictions(Simulator):
    """The parameters fill the features by name if it was fitted with names, and otherwise in order."""

    vectorized = True

    def __init__(
        self, estimator: Any, parameters: Sequence[str], fixed: Mapping[str, Any], held: ExitStack
    ) -> None:
        from sklearn.base import BaseEstimator
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        title = f"the {type(estimator).__name__}"
        try:
            if isinstance(estimator, BaseEstimator):
                check_is_fitted(estimator)
        except NotFittedError:
            raise SimulatorError(f"{title} is not fitted; call its `fit` first") from None
        self._estimator, self._fixed = estimator, fixed
        self._named, self._features = hasattr(estimator, "feature_names_in_"), feature_names(estimator)
        if self._named:
            require(title, "feature", [*parameters, *fixed], self._features)
            if parameters and (absent := [n for n in self._features if n not in {*parameters, *fixed}]):
                raise SimulatorError(f"{title} needs {absent[0]!r}, which the parameters do not give it")
        elif fixed:
            raise SimulatorError(f"{title} was fitted without names, so it has no {next(iter(fixed))!r}")
        elif parameters and len(self._features) not in (0, len(parameters)):
            raise SimulatorError(
                f"{title} takes {len(self._features)} features, but there are {len(parameters)} parameters; "
                "list one for each, in order"
            )
        else:
            self._features = list(parameters)
        self._classes = [f"P({label})" for label in getattr(estimator, "classes_", ())]
        self._held = held.pop_all()

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        import pandas as pd

        table = pd.DataFrame({**self._fixed, **point})[self._features]
        features = table if self._named else table.to_numpy()
        # A class label jumps, and says nothing of how near the next class is.
        if self._classes and hasattr(self._estimator, "predict_proba"):
            return dict(zip(self._classes, self._estimator.predict_proba(features).T, strict=True))
        method = (
            "decision_function"
            if self._classes and hasattr(self._estimator, "decision_function")
            else "predict"
        )
        return numbered("y", np.asarray(getattr(self._estimator, method)(features)))

    def close(self) -> None:
        self._held.close()

    def network(self) -> Network:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        scalers, last, target_scaler = _parts(self._estimator)
        if not isinstance(last, MLPRegressor | MLPClassifier):
            raise NotDenseError(f"a {type(last).__name__} is not a network of dense layers")
        for step in (*scalers, *target_scaler):
            if type(step).__name__ not in _SCALERS or getattr(step, "clip", False):
                raise NotDenseError(f"its {type(step).__name__} is not a dense layer or a linear scaling")

        def scaled(values: Floats) -> Floats:
            for scaler in scalers:
                values = _transformed(scaler, values)
            return values

        before = [scaled, *[_ACTIVATIONS[last.activation]] * (len(last.coefs_) - 1)]
        *layers, (activation, weights, bias) = map(Layer, before, last.coefs_, last.intercepts_)
        for scaler in target_scaler:
            zero, one = (_transformed(scaler, np.full(len(bias), value)) for value in (0.0, 1.0))
            weights, bias = weights / (one - zero), (bias - zero) / (one - zero)
        if len(self._classes) == 2 and len(bias) == 1:  # Its one unit is the log odds of the second class.
            weights, bias = weights * [-1, 1], bias * [-1, 1]
        outputs = self._classes or list(numbered("y", bias[None]))
        layers.append(Layer(activation, weights, bias))
        return Network(self._features, self._fixed, layers, outputs, last.out_activation_ != "identity")


def _parts(estimator: Any) -> tuple[list[Any], Any, list[Any]]:
    """The steps that transform the features, the estimator proper, and those that transform the target."""
    if hasattr(estimator, "best_estimator_"):
        return _parts(estimator.best_estimator_)
    if hasattr(estimator, "regressor_"):
        before, last, after = _parts(estimator.regressor_)
        return before, last, [*after, estimator.transformer_]
    if hasattr(estimator, "steps"):
        *first, final = (step for _, step in estimator.steps if step not in (None, "passthrough"))
        before, last, after = _parts(final)
        return [*first, *before], last, after
    return [], estimator, []


def _transformed(scaler: Any, values: Floats) -> Floats:
    import pandas as pd

    row = pd.DataFrame([values], columns=getattr(scaler, "feature_names_in_", None))
    return np.asarray(scaler.transform(row), float).ravel()
