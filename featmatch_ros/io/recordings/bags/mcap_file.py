"""MCAP, rosbag2's default container."""

import io
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader

from featmatch_ros.io.recordings.bags.container import Container, Record, Topic
from featmatch_ros.io.recordings.bags.unpacking import TooLargeError, check_chunk_size, unpacked_chunk

Contents = tuple[dict[int, Schema], dict[int, Channel], Counter[int]]  # the counts are by channel
RECORD_START = struct.Struct("<BQ")  # the opcode and the length


def _chunk_entries(chunk: Chunk, name: str) -> Iterator[McapRecord]:
    """One at a time. The library would unpack a chunk of any size, and list all of its records at once."""
    check_chunk_size(chunk.uncompressed_size, name)
    data = unpacked_chunk(chunk.compression, chunk.data, name)
    if len(data) != chunk.uncompressed_size or chunk.uncompressed_crc not in (0, zlib.crc32(data)):
        raise ValueError("a chunk's size or checksum is wrong")
    file = io.BytesIO(data)
    stream = ReadDataStream(file)
    while start := file.read(RECORD_START.size):
        opcode, length = RECORD_START.unpack(start)
        end = file.tell() + length
        if not opcode or end > len(data):
            raise ValueError("a chunk holds something other than records")
        if opcode == Opcode.MESSAGE:
            yield Message.read(stream, length)
        elif opcode in (Opcode.CHANNEL, Opcode.SCHEMA):
            yield (Channel if opcode == Opcode.CHANNEL else Schema).read(stream)
        file.seek(end)


class McapFile(Container):
    """Read front to back, which needs no index and so also serves a recording that was cut short."""

    def _whole_entries(self, chunk: Chunk) -> Iterator[McapRecord]:
        """A damaged chunk costs only its own messages."""
        try:
            yield from _chunk_entries(chunk, self.name)
        except TooLargeError:
            raise
        except Exception:  # noqa: BLE001  each decompressor fails in its own way
            self.warn_of_damage()

    def _entries(self) -> Iterator[McapRecord]:
        with self.path.open("rb") as file:
            try:
                reader = StreamReader(file, emit_chunks=True, record_size_limit=self.path.stat().st_size)
                for entry in reader.records:
                    yield from self._whole_entries(entry) if isinstance(entry, Chunk) else [entry]
            except TooLargeError:
                raise
            except Exception:  # noqa: BLE001  and so does the parser of each kind of record
                self.warn_of_damage()

    @cached_property
    def _summary(self) -> Contents | None:
        with self.path.open("rb") as file, suppress(Exception):  # a cut file has no summary
            summary = SeekingReader(file, record_size_limit=self.path.stat().st_size).get_summary()
            if summary and summary.statistics and summary.channels:
                return summary.schemas, summary.channels, Counter(summary.statistics.channel_message_counts)
        return None

    def _scanned(self) -> Contents:
        schemas = {}
        channels = {}
        counts = Counter[int]()
        for entry in self._entries():
            if isinstance(entry, Schema):
                schemas[entry.id] = entry
            elif isinstance(entry, Channel):
                channels[entry.id] = entry
            elif isinstance(entry, Message):
                counts[entry.channel_id] += 1
        return schemas, channels, counts

    def topics(self) -> dict[str, Topic]:
        """Every topic. Several channels may share one."""
        schemas, channels, counts = self._summary or self._scanned()
        totals = Counter[str]()
        topics = {}
        for channel in channels.values():
            if schema := schemas.get(channel.schema_id):
                totals[channel.topic] += counts[channel.id]
                ros1 = channel.message_encoding == "ros1"
                topics[channel.topic] = Topic.of(schema.name, totals[channel.topic], ros1)
        return topics

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of these topics."""
        listed = self._summary[1].values() if self._summary else ()  # the chunk that defines one may be lost
        wanted = {channel.id: channel.topic for channel in listed if channel.topic in topics}
        for entry in self._entries():
            if isinstance(entry, Channel) and entry.topic in topics:
                wanted[entry.id] = entry.topic
            elif isinstance(entry, Message) and entry.channel_id in wanted:
                yield Record(wanted[entry.channel_id], entry.log_time, entry.data)
