"""One drive, written by each format's own library."""

import json
import random
import sqlite3
import struct
import sys

import numpy as np
import pytest

from stlguide import InputError, check, check_all

pytest.importorskip("rosbags")
mcap_writer = pytest.importorskip("mcap.writer")
pyulog = pytest.importorskip("pyulog")

from rosbags import rosbag1, rosbag2, typesys  # noqa: E402

START, MS = 1_700_000_000_123_456_789, 10**6
SPEED = "'/odom/twist/linear/x'"
TASK = f"G ('/lidar/ranges[1]' <= 2 -> {SPEED} <= 2)"
DEFINITION = "float32[] ranges\nstring mode\nbool estop\n"


def drive():
    """The speed is 2.5 from 1 s to 1.02 s, and the wall is near from 0.95 s to 1.05 s."""
    odom = [(20 * k, "/odom", {"x": 2.5 if k == 50 else 1.0}) for k in range(100)]
    scans = [
        (50 + 100 * k, "/lidar", {"ranges": [9, 1.5 if k == 9 else 4], "estop": k > 15})
        for k in range(20)
    ]
    for ms, _, scan in scans:
        scan["mode"] = "AUTO" if ms < 1500 else "MANUAL"
    camera = [(ms, "/camera", None) for ms in range(0, 2000, 250)]
    return sorted([*odom, *scans, *camera], key=lambda message: message[0])


def ros_messages(version):
    """All types, each topic's, and the drive encoded. The camera's messages cannot be decoded."""
    store = typesys.get_typestore(typesys.Stores["ROS1_NOETIC" if version == 1 else "ROS2_HUMBLE"])
    store.register(typesys.get_types_from_msg(DEFINITION, "test_msgs/msg/Scan"))
    kinds = {"/odom": "geometry_msgs/msg/TwistStamped", "/lidar": "test_msgs/msg/Scan"}
    kinds["/camera"] = "sensor_msgs/msg/Image"
    made, encoded = store.types, []
    encode = store.serialize_ros1 if version == 1 else store.serialize_cdr
    for ms, topic, fields in drive():
        data = b"\xff" * 7
        if topic == "/odom":  # its own clock runs at half the pace
            stamp = made["builtin_interfaces/msg/Time"](5, ms * MS // 2)
            header = made["std_msgs/msg/Header"](*[0] * (version == 1), stamp, "map")
            linear = made["geometry_msgs/msg/Vector3"](fields["x"], 0, 0)
            twist = made["geometry_msgs/msg/Twist"](linear, linear)
            data = encode(made[kinds[topic]](header, twist), kinds[topic])
        elif topic == "/lidar":
            scan = made[kinds[topic]](**fields | {"ranges": np.float32(fields["ranges"])})
            data = encode(scan, kinds[topic])
        encoded.append((START + ms * MS, topic, bytes(data)))
    return store, kinds, encoded


def write_bag(writer, version):
    store, kinds, encoded = ros_messages(version)
    with writer as bag:
        links = {topic: bag.add_connection(topic, kinds[topic], typestore=store) for topic in kinds}
        for stamp, topic, data in encoded:
            bag.write(links[topic], stamp, data)


def write_mcap(path, encoding, schemas, encoded, **options):
    with open(path, "wb") as file:
        writer = mcap_writer.Writer(file, chunk_size=1000, **options)
        writer.start()
        channels = {
            topic: writer.register_channel(
                topic, encoding, schema and writer.register_schema(*schema)
            )
            for topic, schema in schemas.items()
        }
        for stamp, topic, data in encoded:
            writer.add_message(channels[topic], stamp, data, stamp)
        writer.finish()


def as_dictionary(topic, fields):
    return {"twist": {"linear": fields}} if topic == "/odom" else fields


def write_protobuf(path):
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from mcap_protobuf.writer import Writer

    file = descriptor_pb2.FileDescriptorProto(name="drive.proto", syntax="proto3")
    shapes = {
        "Vector": [{"name": "x", "type": 1}],
        "Twist": [{"name": "linear", "type_name": "Vector"}],
        "odom": [{"name": "twist", "type_name": "Twist"}],
        "lidar": [{"name": "ranges", "type": 2, "label": 3}, {"name": "mode", "type": 9}],
    }
    shapes["lidar"].append({"name": "estop", "type": 8})
    for name, fields in shapes.items():
        file.message_type.add(name=name, field=[f | {"number": k} for k, f in enumerate(fields, 1)])
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    with Writer(str(path)) as writer:
        for ms, topic, fields in drive():
            if fields:
                kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(topic[1:]))
                writer.write_message(topic, kind(**as_dictionary(topic, fields)), START + ms * MS)


def write_ulog(path, last_scan=2000):
    """pyulog writes only what it has read, so it is first given the drive in a plain form."""

    def record(kind, data):
        return struct.pack("<HB", len(data), ord(kind)) + data

    formats = [
        "vector:float x;",
        "twist:vector linear;",
        "odom:uint64_t timestamp;twist twist;",
        "lidar:uint64_t timestamp;float[2] ranges;bool estop;char[7] mode;",
        "unlogged:uint64_t timestamp;",
    ]
    parts = [b"ULog\x01\x12\x35\x01", struct.pack("<Q", 86_000_000)]
    parts += [record("F", text.encode()) for text in formats]
    topics = [(0, b"odom"), (0, b"lidar"), (1, b"odom")]
    parts += [record("A", struct.pack("<BH", n, k) + name) for k, (n, name) in enumerate(topics)]
    for ms, topic, fields in drive():
        stamp = 87_310_000 + 1000 * ms
        if topic == "/odom":
            parts.append(record("D", struct.pack("<HQf", 0, stamp, fields["x"])))
            parts.append(record("D", struct.pack("<HQf", 2, stamp, np.nan if ms == 100 else 7)))
        elif topic == "/lidar" and ms < last_scan:
            values = *fields["ranges"], fields["estop"], fields["mode"].encode()
            parts.append(record("D", struct.pack("<HQ2f?7s", 1, stamp, *values)))
    path.write_bytes(b"".join(parts))
    pyulog.ULog(str(path)).write_ulog(str(path))


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    (first := rosbag1.Writer(folder / "ros1.bag")).set_compression(first.CompressionFormat.LZ4)
    write_bag(first, 1)
    for name, plugin in (("sqlite", "SQLITE3"), ("humble", "SQLITE3"), ("ros2", "MCAP")):
        storage = rosbag2.StoragePlugin[plugin]
        write_bag(rosbag2.Writer(folder / name, version=9, storage_plugin=storage), 2)
    with sqlite3.connect(folder / "humble" / "humble.db3") as database:
        database.execute("DELETE FROM message_definitions")
    database.close()
    store, kinds, encoded = ros_messages(1)
    schemas = {
        topic: (kind.replace("/msg", ""), "ros1msg", store.generate_msgdef(kind)[0].encode())
        for topic, kind in kinds.items()
    }
    write_mcap(folder / "ros1.mcap", "ros1", schemas, encoded)
    texts = [
        (
            START + ms * MS,
            topic,
            json.dumps(as_dictionary(topic, fields)).encode() if fields else b"{",
        )
        for ms, topic, fields in drive()
    ]
    write_mcap(folder / "json.mcap", "json", dict.fromkeys(kinds, 0), texts)
    bare = dict.fromkeys(["use_chunking", "use_statistics", "repeat_channels"], False)
    write_mcap(folder / "bare.mcap", "json", dict.fromkeys(kinds, 0), texts[::-1], **bare)
    write_protobuf(folder / "protobuf.mcap")
    write_ulog(folder / "px4.ulg")
    return folder


FILES = ["ros1.bag", "sqlite/sqlite.db3", "ros2/ros2.mcap", "ros1.mcap", "json.mcap", "px4.ulg"]


@pytest.mark.parametrize(
    "name", [*FILES, "sqlite", "ros2/metadata.yaml", "bare.mcap", "protobuf.mcap"]
)
def test_every_format_gives_the_same_verdicts(name, logs):
    found = check(TASK, logs / name)
    assert (found.verdict, found.robustness, found.explanation.time) == ("violated", -0.5, 1)
    assert f"message {50 if name == 'bare.mcap' else 51} of " in found.reason
    own = 88_310_000 if name == "px4.ulg" else START + 1000 * MS
    assert found.trace.stamp(found.explanation.sample) == str(own)
    tasks = {
        "early": "G[0,0.99] odom.twist.linear.x <= 2",
        "late": "G[0,1] odom.twist.linear.x <= 2",
        "text": "G (lidar.estop -> '/lidar/mode' == \"MANUAL\")",
        "entry": "G lidar.ranges[0] >= 9 & G '/lidar/ranges/1' >= 1",
        "long": f"G[0,30] {SPEED} <= 3",
    }
    verdicts = ["satisfied", "violated", "satisfied", "satisfied", "inconclusive"]
    assert [each.verdict for each in check_all(tasks, [logs / name])] == verdicts


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("G odom.twist.linear.xx > 0", "unknown field '.*xx'; did you mean"),
        ("G '/odometry/x' > 0", "unknown name"),
        ("G odom.twist > 0", "field"),
        ("G lidar.ranges > 0", "entries|field"),
        ("G lidar.ranges[2] > 0", "no entry 2|field"),
        ("G lidar.mode > 0", "not a number|field"),
        ('G lidar.estop == "on"', "text"),
    ],
)
@pytest.mark.parametrize("name", ["ros1.bag", "json.mcap", "px4.ulg"])
def test_a_wrong_name_is_refused(name, task, message, logs):
    with pytest.raises(InputError, match=message):
        check(task, logs / name)


def test_a_bag_without_definitions_has_the_standard_types(logs):
    assert check(f"G {SPEED} <= 2", logs / "humble").robustness == -0.5
    with pytest.raises(InputError, match="lacks the definition of test_msgs/msg/Scan"):
        check(TASK, logs / "humble")


def test_messages_may_be_timed_by_their_headers(logs):
    for name in FILES[:4]:
        assert check(f"G {SPEED} <= 2", logs / name, time="header.stamp").explanation.time == 0.5
    with pytest.raises(InputError, match="time on /lidar: unknown field 'header'"):
        check(TASK, logs / "ros1.bag", time="header.stamp")


def test_instances_and_invalid_values_of_px4(logs):
    found = check("G odom.1.twist.linear.x <= 9", logs / "px4.ulg")
    assert (found.verdict, found.robustness_upper) == ("inconclusive", 2)
    with pytest.raises(InputError, match="no messages on unlogged"):
        check("G unlogged.timestamp > 0", logs / "px4.ulg")


def test_a_topic_published_once_holds_to_the_end_of_the_bag(tmp_path):
    messages = [(0, "/mode", b'{"data": "AUTO"}'), *((k * 10**8, "/tick", b"{") for k in range(51))]
    write_mcap(path := tmp_path / "run.mcap", "json", {"/mode": 0, "/tick": 0}, messages)
    assert check("F t >= 5", path)
    assert check("G[1,5] '/mode' == \"AUTO\"", path)
    assert check("G[1,6] '/mode' == \"AUTO\"", path).verdict == "inconclusive"


def test_a_topic_that_dies_leaves_the_rest_unknown(tmp_path):
    write_ulog(tmp_path / "px4.ulg", last_scan=1000)
    assert check("G lidar.ranges[0] > 1", tmp_path / "px4.ulg").verdict == "inconclusive"
    scans = [{"d": 9, "stamp": {"sec": 5, "nsec": k * 10**7}} for k in range(20)]
    messages = [(k * 10**8, "/scan", json.dumps(scan).encode()) for k, scan in enumerate(scans)]
    for end, verdict in ((2, "satisfied"), (60, "inconclusive")):
        whole, topics = [*messages, (end * 10**9, "/tick", b"{")], {"/scan": 0, "/tick": 0}
        write_mcap(path := tmp_path / "run.mcap", "json", topics, whole)
        for time in (None, "stamp"):
            assert check("G scan.d > 1", path, time=time).verdict == verdict


def test_a_missing_library_names_the_extra(logs, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyulog", None)
    monkeypatch.delitem(sys.modules, "stlguide.io.logs.recordings.ulog", raising=False)
    with pytest.raises(InputError, match=r"pip install 'stlguide\[ulog\]'"):
        check(TASK, logs / "px4.ulg")


@pytest.mark.parametrize("name", FILES)
def test_a_recording_cut_short_gives_a_clear_error_or_what_it_has(name, logs, tmp_path):
    data, path = (logs / name).read_bytes(), tmp_path / name.rpartition("/")[2]
    for length in random.Random(0).sample(range(len(data)), 6):
        path.write_bytes(data[:length])
        try:
            assert not check(f"G[0,1.9] {SPEED} <= 2", path)
        except InputError as error:
            assert str(path) in str(error) or "unknown name" in str(error)
