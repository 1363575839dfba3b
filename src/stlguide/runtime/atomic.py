"""Writing files so that a reader, or a crash, finds the old contents or the new, never a part."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path


def write_atomically(path: str | PathLike[str], contents: bytes | str) -> None:
    """Replace the file at `path` and keep its mode, making its folder if needed.

    Text is written as UTF-8. A pipe or a device is written to, not replaced.
    """
    data = contents.encode(errors="backslashreplace") if isinstance(contents, str) else contents
    check_writable(path)
    with blamed(path):
        if is_stream(path):
            _pour(path, data)
        else:
            _replace(Path(os.path.realpath(path)), data)  # through a link, not in its place


def _replace(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            inherit_mode(draft, target)  # first, so that private contents are never open to all
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _pour(path: str | PathLike[str], data: bytes) -> None:
    """A reader that has had enough, as `head` has, is no fault."""
    descriptor = _own_output(path)
    sys.stdout.flush()
    with suppress(BrokenPipeError), open(descriptor or path, "wb", closefd=not descriptor) as pipe:
        pipe.write(data)


def move_into_place(draft: Path, path: Path) -> None:
    """Put a finished file at `path`, keeping the mode of the one there and any link to it."""
    target = Path(os.path.realpath(path))
    inherit_mode(draft, target)
    shutil.move(draft, target)


def inherit_mode(draft: Path, target: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):  # a new file, or a disk without modes
        shutil.copymode(target, draft)


def is_stream(path: str | PathLike[str]) -> bool:
    """Whether `path` is a pipe, a device or this program's own output."""
    special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return special or _own_output(path) is not None


def _own_output(path: str | PathLike[str]) -> int | None:
    """After `>> log`, /dev/stdout is a plain file, yet one that must be continued."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def check_writable(path: str | PathLike[str]) -> None:
    """Raise now the OSError that `write_atomically(path, ...)` would raise after long work."""
    if is_stream(path):
        return
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise _error(errno.EISDIR, path)
    if target.exists() and not os.access(target, os.W_OK):
        raise _error(errno.EACCES, path)
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir():
        raise _error(errno.ENOTDIR, folder)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise _error(errno.EACCES, folder)


def _error(code: int, path: str | PathLike[str]) -> OSError:
    return OSError(code, os.strerror(code), os.fspath(path))


@contextmanager
def blamed(path: str | PathLike[str]) -> Iterator[None]:
    """Have an OSError name the path that the user knows, not a draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for, and hold, the sole use of a folder. The lock ends with its process."""
    if sys.platform == "win32":  # which cannot lock a folder
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
