"""MCAP files, whose messages may be of ROS 1, ROS 2, Protobuf or JSON."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory

from stlguide.io.logs.recordings import ros
from stlguide.io.logs.recordings.topics import Decoder, Recording
from stlguide.runtime.errors import InputError


class Mcap(Recording):
    kind = "MCAP"

    def contents(self) -> tuple[Iterable[str], list[int]]:
        with open(self._path, "rb") as file:
            summary = make_reader(file).get_summary()
        if summary and summary.channels and (counts := summary.statistics):
            topics = [channel.topic for channel in summary.channels.values()]
            ends = [counts.message_start_time, counts.message_end_time]
            return topics, ends * bool(counts.message_count)
        seen, first, last = set(), 2**63, 0  # a file need have no summary
        for _, channel, message in self._records(None):
            seen.add(channel.topic)
            first, last = min(first, message.log_time), max(last, message.log_time)
        return seen, [first, last] * bool(seen)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        decoders: dict[int, Decoder] = {}
        for schema, channel, message in self._records(list(topics)):
            if channel.id not in decoders:
                decoders[channel.id] = _decoder(schema, channel)
            yield channel.topic, message.log_time, decoders[channel.id](message.data)

    def stamps(self) -> Iterator[int]:
        return (message.log_time for _, _, message in self._records(None))

    def _records(self, topics: list[str] | None) -> Iterator[tuple[Any, Any, Any]]:
        with open(self._path, "rb") as file:
            # In the file's order: to sort a file with no index, the library would load it whole.
            reader = make_reader(file, validate_crcs=True)
            yield from reader.iter_messages(topics, log_time_order=False)


def _decoder(schema: Any, channel: Any) -> Decoder:
    encoding = channel.message_encoding
    if encoding == "json":
        return json.loads
    if schema and encoding in ("ros1", "cdr"):
        return ros.decoder(schema.name, schema.data.decode(), encoding)
    if found := DecoderFactory().decoder_for(encoding, schema):
        return found
    raise InputError(
        f"{channel.topic} is encoded as {encoding!r}; ros1, cdr, protobuf and json can be read"
    )
