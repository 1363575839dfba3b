"""Write a bundled problem file to the current folder. With no name, list them."""

import argparse
from pathlib import Path

from stlguide.runtime.atomic import is_stream, write_atomically
from stlguide.runtime.errors import InputError, unknown

_FOLDER = Path(__file__).parent.parent / "examples"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument("--out", type=Path, metavar="PATH", help="a file or a folder to write to")


def run(args: argparse.Namespace) -> int:
    files = {path.stem: path for path in sorted(_FOLDER.glob("*.toml"), key=lambda p: p.stem)}
    if args.name is None:
        width = max(map(len, files)) + 2
        for name, path in files.items():
            print(f"{name:{width}}{path.read_text('utf-8').splitlines()[0].lstrip('# ')}")
        return 0

    name = args.name.removesuffix(".toml")
    if name not in files:
        raise unknown("example", name, files)
    target, contents = args.out or Path(), files[name].read_bytes()
    if is_stream(target):
        write_atomically(target, contents)
        return 0
    if target.is_dir() or not target.suffix:
        target /= files[name].name
    if not target.exists():
        write_atomically(target, contents)
    elif target.read_bytes() != contents:
        raise InputError(f"{target} exists and differs from the example; choose another --out")
    print(f"Wrote {target}. Next: stlguide solve {target}")
    return 0
