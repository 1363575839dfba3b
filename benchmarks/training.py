"""The time and memory of `stlguide train` on the paper's scene, from a cold start."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from importlib.resources import files


def timed_command(arguments, cache):
    """Seconds and peak megabytes of one command, with its compile cache in the folder `cache`."""
    began, environment = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    # A process starts with the peak of its parent, so a small one stands between.
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "stlguide", *arguments]
    memory = subprocess.run(command, env=environment, check=True, capture_output=True).stdout
    return time.perf_counter() - began, int(memory) / 1024


_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["default"])
    print("| recipe | seconds | peak memory, MB |\n|---|---|---|")
    for recipe in parser.parse_args().recipes:
        with tempfile.TemporaryDirectory() as folder:
            command = ["train", files("stlguide") / "examples" / "paper-a.toml", "--recipe", recipe]
            command += ["--out", f"{folder}/guide", "--range", "x=0:5", "--range", "y=0:4"]
            seconds, memory = timed_command(command, folder)
        print(f"| {recipe} | {seconds:.0f} | {memory:.0f} |", flush=True)
