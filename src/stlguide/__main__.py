"""The entry point of the `stlguide` program and of `python -m stlguide`."""

import gc
import sys

from stlguide.cli import main


def run() -> None:
    # Searching freshly imported modules for garbage, while loading and again at exit, takes about
    # as long as solving a small problem.
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
