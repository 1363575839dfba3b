"""Requests to end, from `kill`, `timeout`, a job scheduler or a closed terminal."""

import signal
from types import FrameType


class Terminated(KeyboardInterrupt):
    """All that makes Ctrl-C keep the work done and stop the workers then serves for these too."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def stop_as_on_ctrl_c() -> None:
    asked = False

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal asked
        if not asked:  # `timeout` and systemd signal twice, which must not cut the saving short
            asked = True
            raise Terminated(number)

    for number in signal.Signals:
        # Under nohup, SIGHUP stays ignored.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, stop)
