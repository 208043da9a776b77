"""CV bagging (Melis, section 3) as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin
from sklearn.utils import Tags, get_tags

from sigsift.errors import InputError, check_choice
from sigsift.estimator import Classifier, Estimator, Seed, resolve_seed, with_configured_output
from sigsift.folds import Split, keys_of, reduce_ids
from sigsift.learning import members as bag
from sigsift.networks.estimators import NetworkClassifier, NetworkRegressor
from sigsift.stats.candidates import first_row_of_event
from sigsift.stats.growth import growth
from sigsift.stats.scored import Scored
from sigsift.stats.significance import CHALLENGE_REGULARISER, Significance
from sigsift.stats.splits import checked_groups
from sigsift.stats.weights import checked_weights, weight_bands
from sigsift.storage.objects import storable
from sigsift.tasks.runners import gather

_FITTED = ("n_features_in_", "split_", "folds_", "uses_ids_", "members_")


@dataclass(eq=False, repr=False)
class _CVBagging(MetaEstimatorMixin, Estimator):
    estimator: Any = None
    _: KW_ONLY
    folds: int = 5
    repeats: int = 1
    split: str = "stratified"
    n_jobs: int | None = None
    random_state: Seed = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            self.estimator is None or get_tags(self.estimator).input_tags.allow_nan
        )
        return tags

    def _train(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        event_id: ArrayLike | None,
        groups: ArrayLike | None,
        classes: int | None,
    ) -> None:
        check_choice("split", self.split, ("stratified", "event-id"))
        if self.folds < 2 or self.repeats < 1:
            raise InputError(
                f"A bag needs at least 2 folds and 1 repeat, not {self.folds} and {self.repeats}."
            )
        self.split_ = Split(self.split, self.folds, self.repeats, resolve_seed(self.random_state))
        bands = y if classes else weight_bands(y, np.zeros(len(y)))
        keys, groups = self._keys(X, event_id), _event_groups(event_id, groups, len(X))
        if groups is not None:
            keys = keys[first_row_of_event(groups)]
        self.uses_ids_ = self.split_.routes and event_id is not None
        default = NetworkClassifier() if classes else NetworkRegressor()
        estimator = with_configured_output(default if self.estimator is None else self.estimator)
        problem = bag.set_up(
            estimator, self._named(X), y, weights, self.split_, strata=bands, keys=keys,
            groups=groups, classes=classes, balance=getattr(self, "balance", False),
        )  # fmt: skip
        self.folds_ = problem.folds
        self.members_ = gather(
            bag.local_runner(estimator, self.n_jobs),
            bag.fit_member,
            problem,
            range(self.split_.members),
        )

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The fitted members, fold by fold within each repeat."""
        return [member.estimator for member in self.members_]

    def _keys(self, X: np.ndarray, event_id: ArrayLike | None) -> np.ndarray:
        if not self.split_.routes:
            return np.zeros(len(X), np.int64)
        if event_id is None:
            return keys_of(X)
        return reduce_ids(list(_checked_ids(event_id, len(X)).T))

    def _outputs(self, X: ArrayLike, event_id: ArrayLike | None, classes: int | None) -> np.ndarray:
        X = self._inputs(X)
        if self.split_.routes and self.uses_ids_ != (event_id is not None):
            raise InputError(
                "Give event_id to both fit and predict, or to neither: it decides the folds."
            )
        folds = self.split_.by_key(self._keys(X, event_id)) if self.split_.routes else None
        return bag.bag_outputs(
            self.estimators_, self.split_, self._named(X), classes, folds, self.n_jobs
        )


def _checked_ids(event_id: ArrayLike, count: int) -> np.ndarray:
    """int64 of shape (count, id columns)."""
    given = np.asarray(event_id)
    if given.dtype.kind not in "iu" or given.shape[:1] != (count,):
        raise InputError(
            f"event_id must hold {count} rows of integers, not {given.shape} of {given.dtype}."
        )
    return given.astype(np.int64).reshape(count, -1)


def _event_groups(
    event_id: ArrayLike | None, groups: ArrayLike | None, count: int
) -> np.ndarray | None:
    if event_id is not None and groups is not None:
        raise InputError("Rows that share an event_id are a group already. Leave out groups.")
    if event_id is not None:
        groups = np.unique(_checked_ids(event_id, count), axis=0, return_inverse=True)[1].ravel()
    return checked_groups(groups, count)


@storable("CVBaggingClassifier", fitted=(*_FITTED, "classes_", "oof_proba_"))
@dataclass(eq=False, repr=False)
class CVBaggingClassifier(ClassifierMixin, Classifier, _CVBagging):
    """The members of a repeated cross-validation, as an ensemble.

    Parameters
    ----------
    estimator : any classifier or pipeline; by default a `NetworkClassifier`.
    folds, repeats : there are `folds * repeats` members.
    split : "stratified" deals out each class and band of weight, and all members score new
        events. With "event-id", a hash of the id (or else of the features) decides the
        fold, and only the members that leave an event's fold out ever score it.
    balance : give each class the same total weight in training.
    n_jobs : members to train at once, each on one thread; -1 for all cores.

    Attributes: `estimators_`, `folds_` of shape (repeats, events), and `oof_proba_` of
    shape (events, classes), the out-of-fold probabilities.
    """

    _: KW_ONLY
    balance: bool = True

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        event_id: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train all members. `sample_weight` holds physical weights, which may be negative.

        Rows that share an `event_id` are one event's candidates, and stay in one fold. `groups`
        does only that, for a bag whose `predict` will get no ids, such as one within a bag.
        """
        X, y = self._fit_inputs(X, y)
        codes, weights = self._encode(y), checked_weights(sample_weight, len(X), signed=True)
        self._train(X, codes, weights, event_id, groups, len(self.classes_))
        self.oof_proba_ = bag.out_of_fold(self.members_, self.split_, self.folds_)
        return self

    def predict_proba(self, X: ArrayLike, event_id: ArrayLike | None = None) -> np.ndarray:
        """Mean probabilities of shape (events, classes)."""
        return self._outputs(X, event_id, len(getattr(self, "classes_", ())))

    def predict(self, X: ArrayLike, event_id: ArrayLike | None = None) -> np.ndarray:
        """Return the most probable class of each event."""
        best = self.predict_proba(X, event_id).argmax(1)
        return self.classes_[best]

    def ams_by_repeats(
        self, y: ArrayLike, sample_weight: ArrayLike, regulariser: float = CHALLENGE_REGULARISER
    ) -> np.ndarray:
        """Return the out-of-fold AMS of the first 1, 2, ... repeats, given the `y` and weights of `fit`."""
        events = Scored.of(
            np.asarray(y) == self.classes_[-1], self.oof_proba_[:, -1], sample_weight
        )
        scores = {
            count: bag.out_of_fold(self.members_[:count], self.split_, self.folds_)[:, -1]
            for count in range(self.folds, self.split_.members + 1, self.folds)
        }
        rounded = {count: values.astype(np.float32) for count, values in scores.items()}
        steps = growth(events, rounded, self.folds_[0], Significance(regulariser))
        return np.array([step["ams"] for step in steps])


@storable("CVBaggingRegressor", fitted=(*_FITTED, "oof_prediction_"))
class CVBaggingRegressor(RegressorMixin, _CVBagging):
    """`CVBaggingClassifier` for a real target; `oof_prediction_` holds the out-of-fold values."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        event_id: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train all members, on folds stratified by band of the target."""
        X, y = self._fit_inputs(X, y, y_numeric=True)
        weights = checked_weights(sample_weight, len(X), signed=True)
        self._train(X, y, weights, event_id, groups, None)
        self.oof_prediction_ = bag.out_of_fold(self.members_, self.split_, self.folds_)[:, 0]
        return self

    def predict(self, X: ArrayLike, event_id: ArrayLike | None = None) -> np.ndarray:
        """Mean predictions of shape (events,)."""
        return self._outputs(X, event_id, None)[:, 0]
