"""The command line, and the closing table. A wrong answer fails; a missed target is reported."""

import pytest

import gramfit as gf

from .floor import machine
from .scoreboard import Scoreboard

SCOREBOARD = pytest.StashKey[Scoreboard]()


def pytest_addoption(parser):
    parser.addoption(
        "--scale",
        type=float,
        default=1.0,
        help="multiply the row counts and the time spent by this; the targets hold at 1",
    )


@pytest.fixture
def scale(pytestconfig):
    return pytestconfig.getoption("scale")


@pytest.fixture
def scoreboard(pytestconfig):
    return pytestconfig.stash.setdefault(SCOREBOARD, Scoreboard())


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if SCOREBOARD in config.stash:
        setting = "{isa}, threads {threads}".format(**gf.info())
        terminalreporter.section(f"best times ({setting}, scale {config.getoption('scale'):g})")
        terminalreporter.write_line(
            "\n".join(config.stash[SCOREBOARD].lines(config.getoption("scale") == 1))
        )
        terminalreporter.write_line(
            "floor: {:.1f} GB/s, {:.1f} GFLOP/s".format(*(rate / 1e9 for rate in machine()))
        )
