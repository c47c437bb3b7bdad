"""Every benchmark, each in a process of its own: python -m benchmarks [--quick] [--curves FOLDER] [NAME ...]

Each table is printed as soon as it is measured, so a run that is cut short loses only the last one.
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.support.table import Row, curves_folder, measured, show

NAMES = sorted(
    file.stem for file in Path(__file__).parent.glob("[a-z]*.py") if "\ndef measure(" in file.read_text()
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Each target beside its peer.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; default: all")
    parser.add_argument("--quick", action="store_true", help="fewer repeats: rough figures, soon")
    parser.add_argument("--curves", type=curves_folder, metavar="FOLDER", help="recorded runs, as *.jsonl")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no benchmark named {unknown.pop()}")
    for name in options.names or NAMES:
        print(f"Measuring {name}…", file=sys.stderr)
        began = time.monotonic()
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            measuring = process.submit(measured, name, options.quick, options.curves)
            if error := measuring.exception():
                show([Row(name, "", f"could not be measured: {error!r}", met=False)])
            else:
                show(measuring.result())
        print(f"Measuring {name} took {time.monotonic() - began:.0f} s.", file=sys.stderr)


if __name__ == "__main__":
    main()
