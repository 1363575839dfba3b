"""Compiles the kernels, which are Python in Cython's pure mode. The rest is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Portable flags, and no fused multiply-add, so that a seed gives one result on every processor.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]
DIRECTIVES = {
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "cpow": True,
    "infer_types": True,
    "auto_pickle": False,
    "legacy_implicit_noexcept": True,  # kernels run without the interpreter, and raise nothing
}
SHARED = "stlguide.runtime._arrays"  # Cython's support for arrays, else half of every kernel

sources = {
    ".".join(path.with_suffix("").parts[1:]): str(path)
    for path in sorted(Path("src").rglob("*kernel.py"))
}
extensions = [
    Extension(name, [source], extra_compile_args=[] if sys.platform == "win32" else FLAGS)
    for name, source in (sources | {SHARED: "build/_arrays.c"}).items()
]
setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        include_path=["src"],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
