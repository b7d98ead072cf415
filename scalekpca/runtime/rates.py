"""The machine's speeds, by which plans are compared, tasks are sized and times are foretold."""

from dataclasses import dataclass

FLOAT32_BYTES, FLOAT64_BYTES = 4, 8


@dataclass(frozen=True)
class Rates:
    """Rough times on hardware like that of docs/performance.md. An entry is one kernel value."""

    # Kernel tiles in float32, on one core.
    entry: float = 0.5e-9  # seconds an entry, whatever the features
    entry_feature: float = 0.022e-9  # seconds an entry and feature
    entry_vector: float = 0.026e-9  # seconds an entry and vector that it multiplies
    sweep_vector: float = 0.055e-9  # the same in a sweep, which uses each entry twice

    # Kernel tiles in float32, on a data-centre card.
    card_entry: float = 8e-12  # seconds an entry, whatever the features
    card_entry_term: float = 0.036e-12  # seconds an entry and feature or vector
    card_held_entry: float = 4e-12  # seconds to read a held entry for its two products
    card_fused_entry: float = 3e-12  # seconds to make an entry and its mirror, and multiply them

    # Storing a tile and getting it back, in seconds a byte.
    memory_write: float = 0.25e-9
    memory_read: float = 0.05e-9
    cached_file_write: float = 1e-9
    cached_file_read: float = 0.3e-9
    disk_transfer: float = 2e-9  # either way, for all of a worker's threads together

    # Passes over the input, on one core. A cell is one feature of one row.
    task_cell: float = 3e-9  # seconds a cell, for a streamed task to read it
    factored_cell: float = 3e-9  # seconds a cell and vector, in a product through the features
    nystrom_cell: float = 5e-8  # seconds a cell, over the passes of a Nyström fit
    covariance_cell: float = 4e-8  # seconds a cell, to check it
    covariance_product: float = 3e-11  # seconds to multiply a cell by another of its row

    # Linear algebra, on one core.
    dense_solve: float = 1.5e-10  # seconds a row³
    block_solver: float = 5e-8  # seconds for each number of a sweep's vectors
    nystrom_sketch: float = 1e-10  # seconds a sampled row and landmark²

    # The exact method's warm start, whose work is counted in nanoseconds.
    warm_overhead: float = 0.1  # seconds
    warm_leverage: float = 6  # nanoseconds a cell, to score it for the leverage sample
    warm_leverage_component: float = 0.3  # nanoseconds more for each component
    warm_coordinates: float = 0.03  # nanoseconds a cell and landmark
    warm_choosing: float = 0.08  # nanoseconds a sampled cell and landmark
    warm_sketch: float = 0.2  # nanoseconds a sampled row and landmark²

    def entry_seconds(self, n_features: int, width: int = 0) -> float:
        """A core's time to make a float32 kernel value and multiply it into `width` vectors."""
        return self.entry + self.entry_feature * n_features + self.entry_vector * width

    def card_entry_seconds(self, n_features: int, width: int = 0) -> float:
        """The same for a card."""
        return self.card_entry + self.card_entry_term * (n_features + width)


RATES = Rates()
