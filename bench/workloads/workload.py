"""The description of a job, from which its data can be made again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    id: str
    interface: str
    rows: int
    features: int
    targets: int = 1
    data: str = "normal"
    noise: float = 0.5  # in y, beside a signal of about 1
    dtype: str = "float64"
    layout: str = "C"
    weighted: bool = False
    penalty: str = "none"
    strength: float | None = None  # see `Problem.l1` and `Problem.l2`; None for a whole grid
    true_terms: int | None = None  # features that affect y; all of them, if None
    span: int | None = None  # rows in a batch, a group or a window
    seed: int = 0
    goal: float | None = None  # the ratio to reach
    peers: tuple[str, ...] = ()  # those that the goal refers to; all, if empty

    @property
    def has_l1(self):
        return self.penalty in ("lasso", "elastic net")

    @property
    def in_frame(self):
        return self.layout in ("pandas", "polars")

    def __str__(self):
        details = [
            f"{self.rows:,} × {self.features:,}" + f" → {self.targets:,}" * (self.targets > 1),
            f"by {self.span:,}" if self.span else "",
            self.data,
            f"±{self.noise:.1g}",
            self.dtype,
            self.layout,
            "weighted" if self.weighted else "",
            self.penalty if self.penalty != "none" else "",
            f"{self.strength:.2g}" if self.strength else "",
        ]
        return f"{self.interface} " + " ".join(filter(None, details))
