"""Time and peak memory of `stlguide check` on bags of 1 GB, against the library reading them alone.

Usage: python benchmarks/bags.py [GIGABYTES]. Each bag is deleted before the next is written.
"""

import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from trace_files import measure

TASK = "G ('/range/data' <= 2 -> F[0,1] '/odom/twist/twist/linear/x' <= 1)"
IMAGE = 640 * 480  # bytes, ten times a second; odometry comes at 100 Hz and the range at 20 Hz
DECODE_ALL = """
import sys
from pathlib import Path
from rosbags.highlevel import AnyReader

with AnyReader([Path(sys.argv[1])]) as bag:
    for connection, _, data in bag.messages():
        bag.deserialize(data, connection.msgtype)
"""


def write(path, kind, gigabytes):
    import numpy as np
    from rosbags import rosbag1, rosbag2, typesys

    old = kind == "ROS 1"
    store = typesys.get_typestore(typesys.Stores["ROS1_NOETIC" if old else "LATEST"])
    encode = store.serialize_ros1 if old else store.serialize_cdr
    kinds = {"/odom": "nav_msgs/msg/Odometry", "/range": "std_msgs/msg/Float64"}
    kinds["/camera"] = "sensor_msgs/msg/Image"
    odom, image = (blank(store, kinds[topic]) for topic in ("/odom", "/camera"))
    image.data = np.random.default_rng(0).integers(0, 256, IMAGE, np.uint8)
    picture = encode(image, kinds["/camera"])
    storage = rosbag2.StoragePlugin["MCAP" if "MCAP" in kind else "SQLITE3"]
    writer = (
        rosbag1.Writer(path) if old else rosbag2.Writer(path, version=9, storage_plugin=storage)
    )
    with writer as bag:
        links = {topic: bag.add_connection(topic, kinds[topic], typestore=store) for topic in kinds}
        for step in range(int(10 * gigabytes * 1e9 / IMAGE)):
            stamp, odom.twist.twist.linear.x = 17 * 10**17 + step * 10**7, np.sin(step / 100)
            bag.write(links["/odom"], stamp, encode(odom, kinds["/odom"]))
            if step % 5 == 0:
                far = store.types[kinds["/range"]](3 + 2 * np.cos(step / 300))
                bag.write(links["/range"], stamp, encode(far, kinds["/range"]))
            if step % 10 == 0:
                bag.write(links["/camera"], stamp, picture)


def blank(store, kind):
    """A message whose numbers are all 0."""
    import numpy as np
    from rosbags.interfaces import Nodetype

    def value(node, details):
        if node == Nodetype.NAME:
            return store.types[details](*(value(*form) for _, form in store.fielddefs[details][1]))
        if node == Nodetype.BASE:
            return "" if details[0] == "string" else 0
        return np.zeros(details[1])

    return value(Nodetype.NAME, kind)


def main(folder, writer, gigabytes):
    print("| bag | GB | `check`, s | MB | rosbags decoding all, s | MB |\n" + "|---" * 6 + "|")
    for kind, size in [(k, s) for k in ("ROS 1", "ROS 2, SQLite", "MCAP") for s in (0.1, 1)]:
        (scratch := folder / "scratch").mkdir()
        path = scratch / ("run.bag" if kind == "ROS 1" else "run")
        writer.submit(write, path, kind, size * gigabytes).result()
        log = next(path.glob("*.mcap")) if kind == "MCAP" else path
        ours = measure(sys.executable, "-m", "stlguide", "check", log, "--task", TASK)
        theirs = measure(sys.executable, "-c", DECODE_ALL, path)
        cells = " | ".join(f"{seconds:.2f} | {memory:.0f}" for seconds, memory in (ours, theirs))
        print(f"| {kind} | {size * gigabytes:g} | {cells} |", flush=True)
        shutil.rmtree(scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place, ProcessPoolExecutor(1) as pool:
        main(Path(place), pool, float(sys.argv[1]) if sys.argv[1:] else 1)
