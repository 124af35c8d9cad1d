"""What is installed and in use."""

from gramfit import _isa
from gramfit._options import thread_count

__version__ = "0.1.0"


def info() -> dict[str, object]:
    """Return the version, the instruction set in use, those available, and the thread count.

    Examples
    --------
    >>> sorted(gf.info())
    ['available_isas', 'isa', 'threads', 'version']
    """
    return {
        "version": __version__,
        "isa": _isa.CHOSEN,
        "available_isas": list(_isa.AVAILABLE),
        "threads": thread_count(None),
    }
