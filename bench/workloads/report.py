"""Results as text."""

from collections import defaultdict
from statistics import geometric_mean

WORST = 10


def milliseconds(timing):
    return timing.failure or _duration(timing.seconds)


def _duration(seconds):
    return f"{1e3 * seconds:,.0f} ms" if seconds >= 0.1 else f"{1e3 * seconds:.3g} ms"


def line(result, every_peer=False):
    """A ratio is marked as a bound where gramfit, or every peer, gave no answer."""
    work, ratio = result.workload, result.ratio
    if ratio is None:
        verdict = "DISAGREES" if result.disagreement else "no peer"
    else:
        bound = "<" if result.ours.failure else "" if result.times else ">"
        verdict = f"{bound}{ratio:.3g}×"
    if work.goal:
        met = ratio is not None and ratio >= work.goal
        verdict += f" of {work.goal:<3g} {'met' if met else 'MISSED':<6}"

    peers = [f"{name} {_duration(seconds)}" for name, seconds in result.times.items()]
    peers += [f"{name} off by {error:.1g}" for name, error in result.errors.items()]
    peers += [f"{name} {failure}" for name, failure in result.failures.items()]
    if result.times and not every_peer:
        peers = [f"{result.fastest} {_duration(result.times[result.fastest])}"]
    times = ", ".join([f"gramfit {milliseconds(result.ours)}", *peers])
    return f"{work.id:<9} {verdict:>{25 if work.goal else 10}}  {work!s:<84}  {times}"


def _rated(results):
    return sorted((r for r in results if r.ratio is not None), key=lambda r: r.ratio)


def ratios_by_interface(results):
    ratios = defaultdict(list)
    for result in _rated(results):
        ratios["all"].append(result.ratio)
        ratios[result.workload.interface.partition("/")[0]].append(result.ratio)
    return ratios


def summary(results):
    yield f"\n{'interface':<12}{'count':>6}{'geometric mean':>16}{'below 1':>9}"
    for name, values in sorted(ratios_by_interface(results).items()):
        below = sum(value < 1 for value in values)
        yield f"{name:<12}{len(values):>6}{geometric_mean(values):>15.2f}×{below:>9}"
    yield "\nThe worst:"
    yield from map(line, _rated(results)[:WORST])
    if unrated := [result for result in results if result.ratio is None]:
        yield "\nNot in the means, since no peer gave gramfit's answer:"
        yield from map(line, unrated)
