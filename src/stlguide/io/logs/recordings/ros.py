"""Bags of ROS 1 and ROS 2, read by the library rosbags, which needs no ROS."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, partial
from os import PathLike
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
    encoding: str

    def reader(self, topics: Collection[str] | None) -> Any:
        """One that gives at least `topics`, or all for None."""
        raise NotImplementedError

    def contents(self) -> tuple[Iterable[str], list[int]]:
        with self.reader(()) as bag:
            return list(bag.topics), [bag.start_time, bag.end_time - 1] * bool(bag.message_count)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        with self.reader(topics) as bag:
            wanted = [each for each in bag.connections if each.topic in topics]
            decoders = {c.id: decoder(c.msgtype, c.msgdef.data, self.encoding) for c in wanted}
            for connection, stamp, data in bag.messages(wanted):
                yield connection.topic, stamp, decoders[connection.id](data)

    def stamps(self) -> Iterator[int]:
        with self.reader(None) as bag:
            yield from (stamp for _, stamp, _ in bag.messages())


class Bag1(_Bag):
    kind, encoding = "a ROS 1 bag", "ros1"

    def reader(self, topics: Collection[str] | None) -> Any:
        return _Indexing(self._path, topics)

    def stamps(self) -> Iterator[int]:
        with self.reader(None) as bag:
            yield from (entry.time for index in bag.indexes.values() for entry in index)


class _Indexing(rosbag1.Reader):
    """Keeps the index of `topics` alone. The whole one takes over 100 bytes for each message."""

    def __init__(self, path: str | PathLike[str], topics: Collection[str] | None) -> None:
        super().__init__(Path(path))
        self._kept = topics

    def read_index_data(self, pos: int, indexes: dict[int, Any]) -> None:
        if self._kept is None:
            super().read_index_data(pos, indexes)
        elif self._kept:
            super().read_index_data(pos, found := defaultdict[int, Any](list))
            for number, entries in found.items():
                if self._topic_of[number] in self._kept:
                    indexes[number] += entries

    @cached_property
    def _topic_of(self) -> dict[int, str]:
        return {connection.id: connection.topic for connection in self.connections}


class Bag2(_Bag):
    """Its folder, or from there `metadata.yaml` or a `.db3` file."""

    kind, encoding = "a ROS 2 bag", "cdr"

    def reader(self, topics: Collection[str] | None) -> Any:
        path = Path(self._path)
        return rosbag2.Reader(path.parent if path.name == "metadata.yaml" else path)
