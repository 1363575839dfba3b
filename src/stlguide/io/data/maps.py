"""Maps in the format of ROS's map server: a YAML file, and the image that it names."""

import io
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from stlguide.expr.maps import MOST_CELLS, OccupancyMap, check_cells
from stlguide.runtime.entries import as_choice, as_number, as_path, as_table, described
from stlguide.runtime.errors import InputError, located
from stlguide.runtime.fingerprint import Files

_REQUIRED = ("image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh")
_FORMATS = ("PPM", "PNG", "BMP", "JPEG", "TIFF", "GIF")  # PPM stands for PGM too
_TRUTHS = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_MODES = ("trinary", "scale", "raw")
_UNKNOWN = 205  # the grey that map savers write for it, also beside a threshold that makes it free
_LARGEST_YAML, _MOST_BRACKETS = 100_000, 1000


def read_map(path: str | PathLike[str]) -> OccupancyMap:
    """The map that a YAML file describes. Unknown cells count as not free."""
    return map_in(as_path("path", path), Files())


def map_in(path: Path, files: Files) -> OccupancyMap:
    with located(str(path)):
        entries = as_table(_yaml(files.read(path)), required=_REQUIRED)
        if not (isinstance(name := entries["image"], str) and name and "\0" not in name):
            raise InputError(f"image: expected the name of a file, not {described(name)}")
        with located("mode"):
            mode = as_choice("mode", str(entries.get("mode", "trinary")).lower(), _MODES)
        with located("negate"):
            negate = _TRUTHS[as_choice("value", str(entries["negate"]).lower(), _TRUTHS)]
            if negate and mode == "raw":
                raise InputError(
                    "ROS 1 negates a raw map and ROS 2 does not; save it with negate 0"
                )
        origin = entries["origin"]
        if not isinstance(origin, list):
            raise InputError(f"origin: expected [x, y, yaw], not {described(origin)}")
        origin = tuple(_number("origin", entry) for entry in origin)
        resolution, below = _number("resolution", entries["resolution"]), _free_below(entries)
        with located(place := f"image {path.parent / name}"):
            content = files.read(path.parent / name)
        return _map(place, content, mode, below, negate, resolution, origin)


@lru_cache(maxsize=4)  # the cases of a sweep share one copy
def _map(
    place: str, image: bytes, mode: str, threshold: float, negate: bool, *frame: Any
) -> OccupancyMap:
    with located(place):
        free = _free_cells(image, mode, threshold, negate)
    return OccupancyMap(free, *frame)


def _yaml(content: bytes) -> Any:
    """Every scalar stays text, as in ROS's own reader. To PyYAML, `5e-2` is no number."""
    import yaml

    if len(content) > _LARGEST_YAML or content.count(b"[") + content.count(b"{") > _MOST_BRACKETS:
        limits = f"{_LARGEST_YAML:,} bytes and {_MOST_BRACKETS} brackets"
        raise InputError(f"too large: a map's YAML file has at most {limits}")
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(content)):
            raise InputError("aliases such as *name are not read; write the values out")
        return yaml.load(content, yaml.BaseLoader)
    except RecursionError:
        raise InputError("not valid YAML: it is nested too deeply") from None
    except yaml.YAMLError as error:
        words = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise InputError(f"not valid YAML: {words[:300]}") from None


def _number(key: str, entry: Any) -> float:
    with suppress(TypeError, ValueError):
        entry = float(entry)
    with located(key):
        return as_number(entry)


def _free_below(entries: Mapping[str, Any]) -> float:
    free, occupied = (_number(key, entries[key]) for key in ("free_thresh", "occupied_thresh"))
    if not 0 <= free <= occupied <= 1:
        raise InputError(
            f"expected 0 <= free_thresh <= occupied_thresh <= 1, not {free:g} and {occupied:g}"
        )
    return free


def _free_cells(content: bytes, mode: str, threshold: float, negate: bool) -> np.ndarray:
    """With the bottom row first."""
    shades, white, opaque = _pixels(content)
    levels = np.arange(white + 1)
    if mode == "raw":
        return (np.round(levels / white * 255) == 0)[shades[::-1]]
    occupancy = (levels if negate else white - levels) / white
    unknown = (255 * levels == _UNKNOWN * white) & (mode == "trinary")
    return (((occupancy < threshold) & ~unknown)[shades] & opaque)[::-1]


def _pixels(content: bytes) -> tuple[np.ndarray, int, Any]:
    """Each pixel's sum of colours, the sum for white, and whether each is opaque."""
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        check_cells(*image.size)
        if image.mode.startswith("I"):  # sixteen bits
            shades = np.asarray(image).clip(0, 0xFFFF)
            return shades, 0xFFFF, shades != image.info.get("transparency", -1)
        if image.mode == "L" and not image.has_transparency_data:
            return np.asarray(image), 0xFF, True
        colours = np.asarray(image.convert("RGBA"))
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"too large: a map has at most {MOST_CELLS:,} cells") from None
    except UnidentifiedImageError:
        raise InputError("not an image; save it as PGM or PNG") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"the image is damaged or cut short ({error})") from None
    shades = colours[..., 0].astype(np.uint16) + colours[..., 1] + colours[..., 2]
    return shades, 3 * 0xFF, colours[..., 3] == 0xFF
