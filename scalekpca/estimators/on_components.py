"""What the estimators that use the components of a KernelPCA share."""

from dataclasses import replace
from typing import Any

from sklearn.base import clone

from scalekpca.analyses.base import Analysis, Training
from scalekpca.errors import SettingError
from scalekpca.estimators.base import Estimator, warn
from scalekpca.estimators.kernel_pca import KernelPCA
from scalekpca.runtime.compute import Compute


class OnComponents(Estimator):
    kpca: KernelPCA

    def _fit(self, kind: type[Analysis], options: Any, X: Any, calibration: Any = None) -> None:
        if not isinstance(self.kpca, KernelPCA):
            raise SettingError(("kpca",), f"must be a scalekpca.KernelPCA, not {self.kpca!r:.60}.")
        kpca = clone(self.kpca)
        settings = kpca._settings()
        with self._session() as session:
            rows = kpca._training(X, None, session)[0]
            # The rows stand in for the calibration rows, which only a fitted model can read.
            training = Training(
                rows, settings, session, None, None if calibration is None else rows
            )
            kind.check(options, training)
            kpca._fit(X, rows, settings, session)
            if calibration is not None:
                unseen = kpca._settled_rows(calibration, None, session)[0]
                training = replace(training, calibration=unseen)
            analysis, notes = kind.fit(options, kpca._model, training)
        self.kpca_ = kpca
        self._adopt(replace(analysis.added_to(kpca._saved), estimator=kind.name), by_name=False)
        warn(notes)

    def _compute(self) -> Compute:
        return self.kpca._compute()
