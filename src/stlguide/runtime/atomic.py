"""Writing files so that a reader, or a crash, finds the old contents or the new, never a part."""

import errno
import os
from os import PathLike
from pathlib import Path


def write_atomically(path: str | PathLike[str], contents: bytes | str) -> None:
    """Replace the file at `path`, making its folder if needed. Text is written as UTF-8."""
    target = Path(os.path.realpath(path))  # write through a link instead of replacing it
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            file.write(contents.encode() if isinstance(contents, str) else contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: str | PathLike[str]) -> None:
    """Raise now the OSError that `write_atomically(path, ...)` would raise after long work."""
    target = Path(os.path.realpath(path))
    folder = next(parent for parent in target.parents if parent.exists())
    if target.is_dir():
        code = errno.EISDIR
    elif not folder.is_dir():
        code = errno.ENOTDIR
    elif not os.access(folder, os.W_OK | os.X_OK):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), os.fspath(path if code == errno.EISDIR else folder))
