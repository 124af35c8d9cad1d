"""Run the experiments, print their table, and save their figures."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from gramfit.demo import _figures
from gramfit.demo._linear import run_linear
from gramfit.demo._toboggan import run_toboggan
from gramfit.demo._trial import COLUMNS, table


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m gramfit.demo", description=__doc__)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("gramfit-demo"),
        metavar="DIR",
        help="the folder for the PNG figures (default: %(default)s)",
    )
    folder = parser.parse_args(arguments).out
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {folder}: {error.strerror}")

    toboggan, linear = run_toboggan(), run_linear()
    print(table([*toboggan.trials.values(), *linear.trials()]), COLUMNS, sep="\n\n", flush=True)
    count = _figures.save_all(toboggan, linear, folder)
    print(f"\nSaved {count} figures in {folder}")


if __name__ == "__main__":
    main()
