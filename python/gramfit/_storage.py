"""The version of what pickles hold."""

from typing import Any

FORMAT = 1


def check_format(state: dict[str, Any], what: str) -> None:
    found = state.get("format") if isinstance(state, dict) else None
    if found != FORMAT:
        raise ValueError(
            f"this {what} was pickled in format {found!r}, but this gramfit reads format {FORMAT}; "
            "open it with the release that wrote it, or a later one"
        )
