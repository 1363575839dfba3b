"""Standard output and error whose reader may go away, as `head` does."""

import os
import sys
from typing import Any, TextIO


class _Forgiving:
    """Once the pipe is closed the text goes nowhere, and the command runs on to its own status."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._try(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, action: Any, *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            # What is left in the buffer would fail again as Python exits, with the status 120.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            if not isinstance(error, BrokenPipeError):
                raise


def outlast_closed_pipes() -> None:
    sys.stdout, sys.stderr = (stream and _Forgiving(stream) for stream in (sys.stdout, sys.stderr))
