"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gramfit._options import flag


@contextmanager
def progress_bar(shown: bool, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that takes the count so far."""
    if not flag("progress", shown):
        yield lambda count: None
        return
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm, from gramfit's extra 'progress'") from error
    with tqdm(total=total, unit=unit, unit_scale=True) as bar:
        yield lambda count: bar.update(count - bar.n)
        bar.total = total and bar.n  # a run that met its test early is complete
