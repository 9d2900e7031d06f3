"""A sweep's probe as a scikit-learn estimator, to save and apply to new activations."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from torch import Tensor

from beliefprobe.errors import InputError, as_input_error
from beliefprobe.probes.design import Design
from beliefprobe.probes.inputs import labels, matrix
from beliefprobe.probes.linear import Linear
from beliefprobe.probes.nested import ALPHAS, Nested

_FORMAT, _KEY = 1, "beliefprobe"
_UNUSABLE = "The probe cannot use these arrays"


class _Ridge(BaseEstimator):
    """The penalty is chosen on five folds of whole `groups`, and the probe fitted to all rows.

    With `rounds`, it has one direction, and a gain and an intercept for each round that 10 games
    reach. `about` is any JSON that should be saved with it.
    """

    linear_: Linear
    classes_: np.ndarray

    def __init__(
        self,
        alphas: Sequence[float] = ALPHAS,
        *,
        standardise: bool = True,
        device: str = "auto",
        seed: int = 0,
        about: Any = None,
    ) -> None:
        self.alphas, self.standardise, self.device = alphas, standardise, device
        self.seed, self.about = seed, about

    @property
    def coef_(self) -> np.ndarray:
        """(k, d_model). With rounds, it reads the target in units of its spread in the round."""
        gain = self.linear_.gain if self.linear_.rounds is None else 1
        return (self.linear_.weights * gain).T

    def save(self, path: str | Path) -> None:
        """Write a safetensors file, for `probes.load`. It replaces no file but a probe."""
        check_is_fitted(self)
        if Path(path).exists() and Path(path).stat().st_size:
            try:
                load(path)
            except InputError as error:
                raise FileExistsError(f"{error} Choose another name.") from error
        arrays = {name: x for name, x in vars(self.linear_).items() if x is not None}
        settings = self.get_params() | {"alphas": list(map(float, self.alphas)), "device": "auto"}
        facts = {"format": _FORMAT, "settings": settings, **self._facts()}
        tensors = {name: np.ascontiguousarray(x) for name, x in arrays.items()}
        try:
            save_file(tensors, path, metadata={_KEY: json.dumps(facts)})
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from error

    def _facts(self) -> dict[str, Any]:
        raise NotImplementedError

    def _validated(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        with as_input_error(_UNUSABLE, ValueError, quote=True):
            return validate_data(
                self, _plain(X), _plain(y), multi_output=True, ensure_min_samples=2
            )

    def _fit(self, x: np.ndarray, y: Any, groups: Any, rounds: Any) -> Self:
        groups, rounds = labels(np.arange(len(x)) if groups is None else groups, rounds)
        design = Design.build(groups, rounds, first_round=0, seed=self.seed)
        options = {"alphas": self.alphas, "standardise": self.standardise, "device": self.device}
        nested = Nested(design, [matrix("y", y, len(groups))[design.rows]], **options)  # type: ignore[arg-type]
        self.linear_ = nested.final(matrix("X", x, len(groups))[design.rows])
        return self

    def _apply(self, X: Any, rounds: Any) -> np.ndarray:
        check_is_fitted(self)
        with as_input_error(_UNUSABLE, ValueError, quote=True):
            x = validate_data(self, _plain(X), reset=False)
        if (known := self.linear_.rounds) is None:
            return self.linear_(x)
        if rounds is None or not np.isin(rounds := _by_row(rounds, len(x)), known).all():
            raise InputError(
                f"This probe was fitted on rounds {known.min()} to {known.max()}. Give `rounds`, "
                "and only rows of those; or use `coef_`, which needs no round."
            )
        return self.linear_(x, rounds)


class Probe(MultiOutputMixin, RegressorMixin, _Ridge):
    def fit(self, X: Any, y: Any, groups: Any = None, rounds: Any = None) -> Self:
        """Without `groups`, each row counts as a game of its own."""
        x, y = self._validated(X, y)
        self.flat_ = y.ndim == 1
        return self._fit(x, y, groups, rounds)

    def predict(self, X: Any, rounds: Any = None) -> np.ndarray:
        guesses = self._apply(X, rounds)
        return guesses[:, 0] if self.flat_ else guesses

    def score(self, X: Any, y: Any, rounds: Any = None) -> float:
        """R² with the columns pooled: within each round in which y varies, then averaged."""
        truth, guesses = matrix("y", y, len(X)), self._apply(X, rounds)
        within = pd.DataFrame(truth).groupby(_by_row(0 if rounds is None else rounds, len(X)))
        if truth.shape != guesses.shape:
            raise InputError(f"y has {truth.shape[1]} columns, not {guesses.shape[1]}.")
        scores = [
            r2_score(truth[rows], guesses[rows], multioutput="variance_weighted")
            for rows in within.indices.values()
            if np.ptp(truth[rows], axis=0).any()
        ]
        return float(np.mean(scores))

    def _facts(self) -> dict[str, Any]:
        return {"flat": self.flat_}


class Classifier(ClassifierMixin, _Ridge):
    """Least squares on the classes' indicators; the largest prediction wins."""

    def fit(self, X: Any, y: Any, groups: Any = None, rounds: Any = None) -> Self:
        """`y` is labels; or (row, class) shares, which allow ties, named by their columns."""
        x, values = self._validated(X, y)
        if values.ndim == 1 or values.shape[1] == 1:
            with as_input_error(_UNUSABLE, ValueError, quote=True):
                check_classification_targets(values)
            shares = pd.get_dummies(column_or_1d(values, warn=True))
        else:
            shares = pd.DataFrame(values, columns=getattr(y, "columns", None))
        self.classes_ = np.array(shares.columns.tolist())
        return self._fit(x, shares, groups, rounds)

    def decision_function(self, X: Any, rounds: Any = None) -> np.ndarray:
        """(row, class); for two classes, the second's lead, as scikit-learn expects."""
        scores = self._apply(X, rounds)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any, rounds: Any = None) -> np.ndarray:
        best = self._apply(X, rounds).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, rounds: Any = None) -> float:
        """The share of rows that are right. Of tied classes, any is right."""
        best = self._apply(X, rounds).argmax(1)
        truth = np.asarray(y)
        if truth.shape not in [(len(X),), (len(X), 1), (len(X), len(self.classes_))]:
            raise InputError(f"y has shape {truth.shape}; give a label, or shares, for each row.")
        truth = truth.reshape(len(X), -1)
        right = truth == self.classes_ if truth.shape[1] == 1 else truth > 0
        return float(right[np.arange(len(X)), best].mean())

    def _facts(self) -> dict[str, Any]:
        return {"classes": self.classes_.tolist()}


def _by_row(rounds: Any, rows: int) -> np.ndarray:
    with as_input_error(f"rounds needs one label, or one for each of the {rows} rows.", ValueError):
        return np.broadcast_to(rounds, rows)


def _plain(values: Any) -> Any:
    """scikit-learn cannot read a tensor that is on a GPU, in bfloat16, or has a gradient."""
    return values.detach().cpu().double().numpy() if isinstance(values, Tensor) else values


def load(path: str | Path) -> Probe | Classifier:
    """What `save` wrote."""
    cause = f"{path} is not a probe that beliefprobe saved."
    with as_input_error(cause, SafetensorError, LookupError, TypeError, ValueError):
        with safe_open(path, "np") as file:
            facts = json.loads(file.metadata()[_KEY])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if facts["format"] == _FORMAT:
            probe = (Classifier if "classes" in facts else Probe)(**facts["settings"])
            probe.linear_ = Linear(rounds=arrays.pop("rounds", None), **arrays)
            probe.n_features_in_ = len(probe.linear_.weights)
            if "classes" in facts:
                probe.classes_ = np.array(facts["classes"])
            else:
                probe.flat_ = facts["flat"]
            return probe
    raise InputError(f"{path} has format {facts['format']}; upgrade beliefprobe.")
