"""Sizing a Nyström fit. Its memory depends on the landmarks, not on the number of rows."""

from dataclasses import dataclass, replace

from scalekpca.decomposition.exact.plan import sample_bytes
from scalekpca.rows.source import BLOCK_ROWS, Rows
from scalekpca.runtime.resources import Resources, entry_seconds


@dataclass(frozen=True)
class NystromPlan:
    rows: Rows
    count: int  # of components
    landmarks: int

    @property
    def sample_size(self) -> int:
        return max(4000, min(10 * self.landmarks, 5 * self.landmarks + 5000))

    @property
    def checked(self) -> int:
        """Directions whose error is measured: the wanted ones, and those that may overtake them."""
        return self.count + max(8, self.count // 2)

    @property
    def rank(self) -> int:
        """Directions, found on the sample, within which all rows then decide the components."""
        return self.checked + self.count + self.landmarks // 7

    @property
    def probes(self) -> int:
        """Rows whose exact kernel values measure the error."""
        return 240 + 2 * self.count + self.landmarks // 10

    @property
    def rows_against_probes(self) -> int:
        """The error to be measured comes from the sample, so a few times its size is enough."""
        return 4 * self.sample_size

    def memory(self, resources: Resources) -> tuple[float, float]:
        """Peak bytes of arrays for the sample, and for each worker's tasks."""
        n, d = len(self.rows), self.rows.width
        landmarks = min(self.landmarks, n)
        sample = sample_bytes(min(n, 3 * self.sample_size // 2), d, landmarks)
        block = 8 * min(n, BLOCK_ROWS) * (2 * d + 3 * self.rank)
        model = 8 * (landmarks + self.probes) * (2 * d + 2 * self.rank)
        task = block + model + resources.chunk_bytes(self.rows)
        return sample, resources.threads_per_worker * task

    def fits(self, resources: Resources) -> bool:
        return resources.fits(*self.memory(resources))

    def largest_within(self, resources: Resources) -> "NystromPlan":
        """This plan, or failing that one with fewer landmarks, if any fits."""
        plan = self
        while not plan.fits(resources) and plan.landmarks > 2 * self.checked:
            plan = replace(plan, landmarks=plan.landmarks * 9 // 10)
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

    def explain(self, resources: Resources) -> dict[str, str]:
        d, probed_share = self.rows.width, min(1, 2 * self.rows_against_probes / len(self.rows))
        probes = self.probes * probed_share
        per_row = self.landmarks * (entry_seconds(d, self.rank) + 2 * entry_seconds(d, self.count))
        per_row += (probes + 4 * self.count + 80) * entry_seconds(d, 32) + 5e-8 * d
        # Doubled for what goes on around the kernel's own arithmetic.
        seconds = 2 * len(self.rows) * per_row + 1e-10 * self.sample_size * self.landmarks**2
        return {
            "Storage": "none: each row meets only the landmarks",
            "Memory": resources.explain(*self.memory(resources)),
            "Disk": "none for the kernel",
            "Time": resources.explain_time(seconds / resources.n_threads),
        }
