"""The entry point of the `stlguide` program and of `python -m stlguide`."""

import gc
import os
import sys

from stlguide.cli import main
from stlguide.cli.signals import stop_as_on_ctrl_c
from stlguide.cli.streams import outlast_closed_pipes
from stlguide.runtime.garbage import OBJECTS


def run() -> None:
    # Before NumPy loads. Our matrices are too small to repay more threads, and on a busy machine
    # their waiting for one another makes the work many times slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Searching freshly imported modules for garbage, while loading and again at exit, takes about
    # as long as solving a small problem.
    gc.set_threshold(OBJECTS)
    stop_as_on_ctrl_c()
    outlast_closed_pipes()
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
