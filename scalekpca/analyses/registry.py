"""The analyses that a job can ask for. A new one needs only a line here."""

from scalekpca.analyses.base import Analysis
from scalekpca.analyses.clustering import Clustering
from scalekpca.analyses.fisher.classifier import Fisher
from scalekpca.analyses.monitoring.monitor import Monitor
from scalekpca.analyses.preimage import Denoising
from scalekpca.model.saving import SavedModel

# In the order of their columns. Those with a projection of their own come last.
ANALYSES: tuple[type[Analysis], ...] = (Monitor, Clustering, Denoising, Fisher)


def stored_analyses(saved: SavedModel) -> list[Analysis]:
    return [analysis for kind in ANALYSES if (analysis := kind.stored_in(saved))]
