"""The examples in the README, the docs and the docstrings run."""

import doctest
import importlib
import pkgutil
import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import gramfit as gf

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Finder(doctest.DocTestFinder):
    def _from_module(self, module, value):
        """A public class names its package, while its methods name the module that defines them."""
        if isinstance(value, type) or not hasattr(value, "__code__"):
            return super()._from_module(module, value)
        return value.__module__ == module.__name__ or (
            "." in value.__qualname__ and value.__module__.startswith("gramfit.")
        )


def docstrings():
    """Every docstring with an example. Of the compiled modules, only the one in use is loaded."""
    package = Path(gf.__file__).parent
    modules = [gf] + [
        importlib.import_module(name)
        for _, name, _ in pkgutil.walk_packages([str(package)], "gramfit.")
        if not name.startswith("gramfit._core_") and not name.endswith("__main__")
    ]
    finder = Finder()
    return [test for module in modules for test in finder.find(module) if test.examples]


@pytest.fixture(autouse=True)
def _sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def run_doctest(test):
    report = []
    failed, _ = doctest.DocTestRunner(optionflags=FLAGS).run(
        test, out=report.append, clear_globs=False
    )
    assert not failed, "".join(report)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page(page):
    """Blocks run in order in one namespace. One that starts with >>> has its output checked."""
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start(1))
        if block[1].startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(block[1], {}, page.name, str(page), line)
            test.globs = namespace
            run_doctest(test)
        else:
            exec(compile("\n" * line + block[1], page, "exec"), namespace)


@pytest.mark.parametrize("test", docstrings(), ids=lambda test: test.name)
def test_docstring(test):
    test.globs = {"gf": gf, "np": np, "warnings": warnings}
    run_doctest(test)
