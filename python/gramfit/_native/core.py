"""Stands in for the compiled core of the chosen instruction set."""

import importlib
import sys

from gramfit._native import CHOSEN

sys.modules[__name__] = importlib.import_module(f"gramfit._core_{CHOSEN}")
