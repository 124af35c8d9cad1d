"""One workload: gramfit against the fastest peer that gives the same answer."""

from dataclasses import dataclass, field

from . import answers
from .interfaces import INTERFACES
from .worker import GAVE_UP, Timing
from .workload import Workload

#: The most that a workload counts for when gramfit has no answer, however slow the peers.
LOSS = 0.5

#: A peer is dropped after this many seconds and this many times the fastest so far.
PATIENCE_SECONDS, PATIENCE_FACTOR = 1.0, 3


@dataclass
class Result:
    workload: Workload
    ours: Timing
    limit: float
    times: dict[str, float] = field(default_factory=dict)  # of the peers that agree
    errors: dict[str, float] = field(default_factory=dict)  # of those that do not
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def fastest(self):
        return min(self.times, key=self.times.get, default=None)

    @property
    def disagreement(self):
        return bool(self.errors) and not self.times

    @property
    def ratio(self):
        """The fastest peer's time over ours, or None. A call that gave up took `limit` seconds."""
        theirs = min(self.times.values(), default=self.limit)
        if self.ours.failure:
            return min(theirs / self.limit, LOSS)
        outlasted = not self.errors and GAVE_UP.failure in self.failures.values()
        return theirs / self.ours.seconds if self.times or outlasted else None


def contest(worker, workload, limit):
    result = Result(workload, worker.time(workload, limit), limit)
    for peer in INTERFACES[workload.interface].peers:
        named = peer.name in workload.peers or not workload.peers
        if not named or not peer.suits(workload) or (peer.fallback and result.times):
            continue
        best = min(result.times.values(), default=limit)
        patience = min(limit, PATIENCE_SECONDS + PATIENCE_FACTOR * best)
        theirs = worker.time(workload, patience, peer=peer.name)
        if theirs.failure:
            result.failures[peer.name] = theirs.failure
            continue
        error = 0 if result.ours.failure else answers.error(result.ours.answer, theirs.answer)
        if error <= peer.tolerance(workload):
            result.times[peer.name] = theirs.seconds
        else:
            result.errors[peer.name] = error
    return result
