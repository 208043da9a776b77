"""Every module with an estimator that a member may hold. Importing one makes its tags known."""

from sigsift.features import melis
from sigsift.federation import estimators, resampling
from sigsift.learning import auto, bagging, members

MODULES = (melis, estimators, resampling, auto, bagging, members)
