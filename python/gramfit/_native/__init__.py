"""The compiled core, of which there is one module for each instruction set."""

import os

from gramfit._cpu import built, supported

_KNOWN = ("avx512", "avx2", "baseline")

#: Those that were built and that this processor runs, the widest first.
AVAILABLE = [name for name in supported.split() if name in built.split()]

CHOSEN = os.environ.get("GRAMFIT_ISA") or AVAILABLE[0]
if CHOSEN not in AVAILABLE:
    _why = "cannot run here" if CHOSEN in _KNOWN else "is not an instruction set"
    raise ImportError(f"GRAMFIT_ISA={CHOSEN} {_why}; choose from {', '.join(AVAILABLE)}")
