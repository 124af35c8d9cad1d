"""The closing table: each result beside its target."""

from collections import defaultdict

HEADER = ("job", "gramfit", "fastest peer", "its time", "ratio", "target", "result", "of floor")
ALIGNMENTS = "<><>>><>"


class Scoreboard:
    def __init__(self):
        self._times = defaultdict(dict)
        self._costs = []

    def add_time(self, job, contender, seconds):
        self._times[job][contender] = seconds / job.steps

    def add_cost(self, name, value, limit, unit):
        cells = (
            f"{value:.1f} {unit}",
            "",
            "",
            "",
            f"< {limit} {unit}",
            _verdict(value < limit),
            "",
        )
        self._costs.append((name, *cells))

    def lines(self, with_floors):
        timed = [
            (
                *_compare(job, target, times),
                f"{job.floor() / times['gramfit']:.0%}" if with_floors else "",
            )
            for job, times in self._times.items()
            for target in job.targets
            if "gramfit" in times
        ]
        rows = [HEADER, *timed, *self._costs]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"{side}{width}" for side, width in zip(ALIGNMENTS, widths, strict=True)]
        return ["  ".join(map(format, row, formats)).rstrip() for row in rows]


def _compare(job, target, times):
    ours, goal = times["gramfit"], f"{target.ratio:.3g}×" if target.ratio else ""
    peers = [name for name in target.peers or job.peers if name in times]
    if not peers:
        return job.name, _duration(ours), "", "", "", goal, "no peer ran"
    fastest = min(peers, key=times.get)
    ratio = times[fastest] / ours
    verdict = _verdict(ratio >= target.ratio) if target.ratio else ""
    their_time = _duration(times[fastest])
    return job.name, _duration(ours), fastest, their_time, f"{ratio:.2f}×", goal, verdict


def _verdict(met):
    return "met" if met else "MISSED"


def _duration(seconds):
    return f"{seconds * 1e6:,.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.2f} ms"
