"""Any scikit-learn estimator in the ridge's place, under the same folds, scaling and scores."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from sklearn.utils.multiclass import type_of_target
from torch import Tensor

from beliefprobe.errors import InputError, as_input_error
from beliefprobe.probes.design import Design
from beliefprobe.probes.nested import Nested
from beliefprobe.stats import stream


def classifies(estimator: Any) -> bool:
    """Refuses what is neither a classifier nor a regressor."""
    if not isinstance(estimator, BaseEstimator) or not (
        is_classifier(estimator) or is_regressor(estimator)
    ):
        raise InputError(
            "The estimator must be a scikit-learn regressor or classifier, such as Ridge(), "
            f"not {estimator!r}."
        )
    return is_classifier(estimator)


def as_targets(
    estimator: Any, targets: Mapping[str, Any], classes: Collection[str]
) -> tuple[Mapping[str, Any], Collection[str]]:
    """The targets, and those that are classes. A classifier's labels become a column for each."""
    if not classifies(estimator):
        return targets, classes
    found = {name: y if name in classes else _indicators(name, y) for name, y in targets.items()}
    return found, list(found)


def _indicators(name: str, y: Any) -> np.ndarray:
    cause = f"A classifier needs a label for each row, and target {name} has none. Use a regressor."
    with as_input_error(cause, ValueError, TypeError):
        labels = np.asarray(y.cpu() if isinstance(y, Tensor) else y).squeeze()
        if pd.isna(labels).any() or type_of_target(labels) not in ("binary", "multiclass"):
            raise ValueError
    return pd.get_dummies(labels, dtype=float).to_numpy()


class _Layer(NamedTuple):
    x: np.ndarray  # (row, d_model)
    scratch: int  # bytes that a fit takes, at a guess


class Custom(Nested):
    """Nothing is chosen for the estimator. The inner folds choose the layer and the rounds' gains.

    A regressor is fitted to the scaled targets. A classifier is fitted to labels, with ties drawn
    at random, and its probabilities are the prediction.
    """

    def __init__(
        self,
        estimator: Any,
        design: Design,
        targets: Sequence[np.ndarray],
        *,
        seed: int,
        **options: Any,
    ) -> None:
        options["device"] = "cpu"
        super().__init__(design, targets, **options)
        unseeded = [
            k for k, x in estimator.get_params().items() if x is None and "random_state" in k
        ]
        self._estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, seed % 2**32))
        self._labels, rng = [], stream(seed, "tied labels")
        if is_classifier(estimator):
            self._labels = [((y > 0) * (1 + rng.random(y.shape))).argmax(1) for y in targets]
            self._has_gains = False  # They would overrule its choice of class.

    def _features(self, x: np.ndarray | Tensor) -> Any:
        wide = np.asarray(x, dtype=float)
        return _Layer(wide, 4 * wide.nbytes)

    def _predict(self, features: Any, fold: int, best: Tensor, gain: Tensor) -> tuple[Tensor, Any]:
        return next(self._guesses(features, (fold,)))[:, 0], None

    def _guesses(self, features: Any, test: tuple[int, ...]) -> Iterator[Tensor]:
        train = ~np.isin(self.design.fold, test)
        x = self._standardised(features.x, train) if self._standardise else features.x
        mean, scale = (part[self._round].numpy() for part in self._scaling[test])
        y, guesses = (self._y.numpy() - mean) / scale, np.zeros(mean.shape)
        with as_input_error("The estimator failed", ValueError, quote=True):
            for i, own in enumerate(self.columns):
                if self._labels:
                    self._classify(x, self._labels[i], train, out=guesses[:, own])
                else:
                    guesses[~train, own] = self._regress(x, y[:, own], train)
        guesses = (guesses - mean) / scale if self._labels else guesses
        return (self._tensor(guesses[self.design.folds[fold], None]) for fold in test)

    def _regress(self, x: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
        estimator, width = clone(self._estimator), y.shape[1]
        if width > 1 and not get_tags(estimator).target_tags.multi_output:
            estimator = MultiOutputRegressor(estimator)
        fitted = estimator.fit(x[train], y[train] if width > 1 else y[train, 0])
        return fitted.predict(x[~train]).reshape(-1, width)

    def _classify(
        self, x: np.ndarray, labels: np.ndarray, train: np.ndarray, out: np.ndarray
    ) -> None:
        fitted = clone(self._estimator).fit(x[train], labels[train])
        if hasattr(fitted, "predict_proba"):
            out[np.ix_(~train, fitted.classes_)] = fitted.predict_proba(x[~train])
        else:
            out[~train, fitted.predict(x[~train])] = 1

    def _standardised(self, x: np.ndarray, train: np.ndarray) -> np.ndarray:
        """As for the ridge: about each round's training mean, in the training rows' deviation."""
        rounds = self._rounds.numpy()[train]
        means = rounds.T @ x[train] / rounds.sum(0)[:, None]
        centred = x - means[self.design.round]
        deviation = centred[train].std(0)
        return centred / np.where(deviation > 1e-9 * np.abs(means).max(0), deviation, np.inf)
