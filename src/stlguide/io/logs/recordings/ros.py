"""Bags of ROS 1 and ROS 2, read by the library rosbags, which needs no ROS."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2, typesys
from rosbags.typesys.msg import normalize_msgtype

from stlguide.io.logs.recordings.topics import Decoder, Recording
from stlguide.runtime.errors import InputError


def decoder(kind: str, definition: str, encoding: str) -> Decoder:
    """For messages of the type `kind`, encoded as "ros1" or "cdr"."""
    kind = normalize_msgtype(kind.replace("::", "/"))
    # ROS 2 bags hold no definitions up to Humble.
    store = typesys.get_typestore(
        typesys.Stores.EMPTY if definition else typesys.Stores.ROS2_HUMBLE
    )
    if re.search(r"(?m)^\s*module \w+\s*\{", definition):
        for part in filter(str.strip, re.split(r"={80}\nIDL: .*\n", definition)):
            store.register(typesys.get_types_from_idl(part))
    elif definition:
        store.register(typesys.get_types_from_msg(definition, kind))
    elif kind not in store.fielddefs:
        raise InputError(
            f"the bag lacks the definition of {kind}; record it, or convert it, as MCAP"
        )
    decode = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr
    return partial(decode, typename=kind)


class _Bag(Recording):
    reader: Any
    encoding: str

    def contents(self) -> tuple[Iterable[str], int | None]:
        with self.reader(Path(self._path)) as bag:
            return list(bag.topics), bag.start_time if bag.message_count else None

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        with self.reader(Path(self._path)) as bag:
            wanted = [each for each in bag.connections if each.topic in topics]
            decoders = {c.id: decoder(c.msgtype, c.msgdef.data, self.encoding) for c in wanted}
            for connection, stamp, data in bag.messages(wanted):
                yield connection.topic, stamp, decoders[connection.id](data)

    def stamps(self) -> Iterator[int]:
        with self.reader(Path(self._path)) as bag:
            yield from (stamp for _, stamp, _ in bag.messages())


class Bag1(_Bag):
    kind, reader, encoding = "a ROS 1 bag", rosbag1.Reader, "ros1"


class Bag2(_Bag):
    """Its folder, or a `.db3` file from there."""

    kind, reader, encoding = "a ROS 2 bag", rosbag2.Reader, "cdr"
