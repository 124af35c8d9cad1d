"""The numerical tests again, on every other instruction set that this machine runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gramfit as gf

OTHERS = [isa for isa in gf.info()["available_isas"] if isa != gf.info()["isa"]]


def python(isa, *arguments):
    environment = os.environ | {"GRAMFIT_ISA": isa}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("isa", gf.info()["available_isas"])
def test_the_variable_chooses_the_set(isa):
    assert python(isa, "-c", "import gramfit; print(gramfit.info()['isa'])").stdout.strip() == isa


def test_an_unknown_set_is_refused():
    assert "ImportError: GRAMFIT_ISA=mmx" in python("mmx", "-c", "import gramfit").stderr


@pytest.mark.parametrize("name", ["kernels", "accuracy", "rank", "sgd"])
@pytest.mark.parametrize("isa", OTHERS)
def test_the_numerical_tests_pass(isa, name):
    path = next(Path(__file__).parents[1].glob(f"*/test_{name}.py"))
    run = python(isa, "-m", "pytest", "-q", "-p", "no:cacheprovider", path)
    assert run.returncode == 0, run.stdout + run.stderr
