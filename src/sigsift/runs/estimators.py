"""Every module with an estimator that a member may hold. Importing one makes its tags known."""

import sigsift.features.melis
import sigsift.federation.estimators
import sigsift.federation.resampling  # noqa: F401
