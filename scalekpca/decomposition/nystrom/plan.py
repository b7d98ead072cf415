"""Sizing a Nyström fit. Its memory depends on the landmarks, not on the number of rows."""

from dataclasses import dataclass, replace

from scalekpca.decomposition.exact.plan import sample_bytes
from scalekpca.lowrank.sketch import leverage_rank
from scalekpca.rows.source import BLOCK_ROWS, Rows
from scalekpca.runtime.rates import FLOAT64_BYTES, RATES
from scalekpca.runtime.resources import Resources

_LEAST_SAMPLE = 4000  # rows, however few the landmarks
_DRAWS_PER_LANDMARK = 10
_MANY_LANDMARKS = 1000  # past which each one adds half as many draws, to bound the cost
_LEAST_RIVALS = 8  # directions that are checked beyond the wanted ones
_LANDMARKS_PER_AXIS, _LANDMARKS_PER_PROBE = 7, 10  # that add one more of each
_LEAST_PROBES = 240
_SAMPLES_AGAINST_PROBES = 4
_PROBE_VECTORS = 32  # the usual width of a product with the probes or the leverage landmarks
_OVERHEAD = 2  # times the kernel's own arithmetic, for what goes on around it


@dataclass(frozen=True)
class NystromPlan:
    rows: Rows
    count: int  # of components
    landmarks: int

    @property
    def sample_size(self) -> int:
        draws = _DRAWS_PER_LANDMARK * self.landmarks
        tapered = _DRAWS_PER_LANDMARK * (self.landmarks + _MANY_LANDMARKS) // 2
        return max(_LEAST_SAMPLE, min(draws, tapered))

    @property
    def checked(self) -> int:
        """Directions whose error is measured: the wanted ones, and those that may overtake them."""
        return self.count + max(_LEAST_RIVALS, self.count // 2)

    @property
    def rank(self) -> int:
        """Directions, found on the sample, within which all rows then decide the components."""
        return self.checked + self.count + self.landmarks // _LANDMARKS_PER_AXIS

    @property
    def probes(self) -> int:
        """Rows whose exact kernel values measure the error."""
        return _LEAST_PROBES + 2 * self.count + self.landmarks // _LANDMARKS_PER_PROBE

    @property
    def rows_against_probes(self) -> int:
        """The error to be measured comes from the sample, so a few times its size is enough."""
        return _SAMPLES_AGAINST_PROBES * self.sample_size

    def memory(self, resources: Resources) -> tuple[float, float]:
        """Peak bytes of arrays for the sample, and for each worker's tasks."""
        n, d = len(self.rows), self.rows.width
        landmarks = min(self.landmarks, n)
        n_sampled = min(n, 3 * self.sample_size // 2)  # the uniform and leverage draws overlap
        sample = sample_bytes(n_sampled, d, landmarks)
        points = 2 * d  # for each row, with the kernel's operand
        block = FLOAT64_BYTES * min(n, BLOCK_ROWS) * (points + 3 * self.rank)
        model = FLOAT64_BYTES * (landmarks + self.probes) * (points + 2 * self.rank)
        task = block + model + resources.chunk_bytes(self.rows)
        return sample, resources.threads_per_worker * task

    def fits(self, resources: Resources) -> bool:
        return resources.fits(*self.memory(resources))

    def largest_within(self, resources: Resources) -> "NystromPlan":
        """This plan, or failing that one with fewer landmarks, if any fits."""
        plan = self
        while not plan.fits(resources) and plan.landmarks > 2 * self.checked:
            plan = replace(plan, landmarks=plan.landmarks * 9 // 10)  # a tenth fewer
        return plan

    def require_fit(self, resources: Resources) -> None:
        resources.require_chunks_fit(self.rows, self.count)
        if not self.fits(resources):
            smaller = self.largest_within(resources)
            remedy = f"set n_landmarks to at most {smaller.landmarks:,}"
            raise resources.refusal(
                f"A Nyström fit with {self.landmarks:,} landmarks",
                *self.memory(resources),
                remedy if smaller.fits(resources) else "ask for fewer components",
            )

    def seconds(self, resources: Resources) -> float:
        """A rough time for one fit."""
        n, d = len(self.rows), self.rows.width
        fitting = RATES.entry_seconds(d, self.rank)
        scoring = 2 * RATES.entry_seconds(d, self.count)
        probes = self.probes * min(1, 2 * self.rows_against_probes / n)
        leverage = 2 * leverage_rank(self.count)
        sampling = (probes + leverage) * RATES.entry_seconds(d, _PROBE_VECTORS)
        reading = RATES.nystrom_cell * d
        per_row = self.landmarks * (fitting + scoring) + (sampling + reading)
        sketch = RATES.nystrom_sketch * self.sample_size * self.landmarks**2
        return (_OVERHEAD * n * per_row + sketch) / resources.n_threads

    def explain(self, resources: Resources) -> dict[str, str]:
        return {
            "Storage": "none: each row meets only the landmarks",
            "Memory": resources.explain(*self.memory(resources)),
            "Disk": "none for the kernel",
            "Time": resources.explain_time(self.seconds(resources)),
        }
