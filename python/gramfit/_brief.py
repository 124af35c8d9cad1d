"""The one line that a result prints as."""

from collections.abc import Callable

from gramfit._arrays import Floats

_MOST_SHOWN = 6  # parameters, which about fill a line


def brief(
    method: str, rows: int, run: tuple[int, bool], params: Floats, names: Callable[[], list[str]]
) -> str:
    """`run` holds the steps taken, and whether they converged. `rows` is 0 if unknown."""
    parts = [method, f"{rows} rows"] if rows else [method]
    if method != "least_squares":
        parts.append(f"{run[0]} steps" + ("" if run[1] else " (not converged)"))
    return ", ".join([*parts, *spelled(params, names)])


def spelled(params: Floats, names: Callable[[], list[str]]) -> list[str]:
    """Each parameter with its name, or only their shape if they would not fit in a line."""
    if params.ndim == 1 and len(params) <= _MOST_SHOWN:
        return [f"{name}={value:z.6g}" for name, value in zip(names(), params, strict=True)]
    return [f"params of shape {params.shape}"]
