"""A `Map` in a file: the arrays of `Places`, and beside them the points, the graph and the named spots."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from featmatch_ros.archive import Archive, FilePath
from featmatch_ros.errors import InputError
from featmatch_ros.odometry.waypoint import UncertainPose
from featmatch_ros.places.batches import are_rigid
from featmatch_ros.places.graph import EDGE, NODE, Kind
from featmatch_ros.places.map import Entry, Map, Spot
from featmatch_ros.places.relative_pose import Points
from featmatch_ros.places.store import MAP_FILE, MAX_CAPACITY, PLACES_FILE, Name

ENTRY = np.dtype(
    [("stamp_ns", "<i8"), ("head", "<i8"), ("node", "<i8"), ("span", "<f8"), ("baseline", "<f8")]
)
SPOT = np.dtype([("node", "<i8"), ("place_from_spot", "<f8", (4, 4))])
EDGES_PER_ARRAY = 10_000
MAX_EDGES = 20 * MAX_CAPACITY
STAMP_LIMIT = 2**31 * 10**9  # nanoseconds


def file_version(path: FilePath) -> tuple[int, ...] | None:
    """What changes whenever a file is written or replaced; None if there is no such file."""
    try:
        status = Path(path).expanduser().stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def stored_capacity(path: FilePath) -> int:
    """That of the store which wrote a file."""
    with MAP_FILE.read(path) as archive:
        return archive.integer("capacity")


def write_map(path: FilePath, written: Map) -> None:
    """All of it, or nothing. The nodes are numbered anew, without gaps."""
    nodes, arrays = written.graph.nodes.numbers, written.places.arrays()
    renumbered = {node: index for index, node in enumerate(nodes.tolist())}
    entries = np.zeros(len(written.entries), ENTRY)
    for index, (name, (stamp_ns, head, points, node)) in enumerate(written.entries.items()):
        scales = (points.span, points.baseline) if points else (0.0, 0.0)
        entries[index] = stamp_ns, head, -1 if node is None else renumbered[node], *scales
        if points:
            table = np.column_stack([points.normalised, points.depths])[: len(written.places.features(name))]
            arrays[f"{index}/points"] = table.astype(np.float32)
    edges = written.graph.edges.rows[written.graph.edges.numbers]
    edges["ends"] = np.searchsorted(nodes, edges["ends"])
    for start in range(0, len(edges), EDGES_PER_ARRAY):
        arrays[f"edges/{start}"] = edges[start : start + EDGES_PER_ARRAY]
    arrays |= {
        "entries": entries,
        "nodes": written.graph.nodes.rows[nodes],
        "edge_count": np.array(len(edges)),
        "spot_names": np.array(json.dumps(list(written.spots))),
        "spots": np.array([(renumbered[node], pose) for node, pose in written.spots.values()], SPOT),
        "world_from_map": np.reshape(
            [] if written.world_from_map is None else written.world_from_map, (-1, 4, 4)
        ),
    }
    MAP_FILE.write(path, arrays)


def read_map(paths: Sequence[FilePath], empty: Map) -> Map:
    """Fill a new map from a file, and from any further ones that hold a head's places without poses."""
    for head, path in enumerate(paths):
        with MAP_FILE.read(path) as archive:
            if archive.integer("version") <= PLACES_FILE.version:
                for name, features in empty.places.read(archive):
                    empty.add(name, features, Entry(_stamp_of(name), head))
            elif head:
                raise InputError("it is a map, and only the first of several files may be one")
            else:
                _read_graph(archive, empty)
                _read_places(archive, empty)
                _read_spots(archive, empty)
    return empty


def _stamp_of(name: Name) -> int:
    return name if isinstance(name, int) and 0 <= name < STAMP_LIMIT else 0


def _require(condition: bool | np.bool_, name: str) -> None:
    if not condition:
        raise InputError(f"its '{name}' is damaged")


def _records(archive: Archive, name: str, record: np.dtype[Any]) -> np.ndarray:
    array = archive.array(name)
    _require(array.dtype == record and array.ndim == 1, name)
    _require(all(np.isfinite(array[field]).all() for field in record.names or ()), name)
    return array


def _read_graph(archive: Archive, read: Map) -> None:
    graph, nodes = read.graph, _records(archive, "nodes", NODE)
    _require(are_rigid(nodes["pose"]) and (nodes["depth"] > 0).all(), "nodes")
    for node in nodes:
        graph.nodes.add(node)
    count = archive.integer("edge_count")
    _require(0 <= count <= MAX_EDGES, "edge_count")
    for start in range(0, count, EDGES_PER_ARRAY):
        edges = _records(archive, name := f"edges/{start}", EDGE)
        ends, variances = edges["ends"], np.linalg.eigvalsh(edges["covariance"])
        _require(((ends >= 0) & (ends < len(nodes))).all() and (ends[:, 0] != ends[:, 1]).all(), name)
        _require(are_rigid(edges["transform"]) and (edges["kind"] <= max(Kind)).all(), name)
        _require((variances[:, 0] > -1e-8).all(), name)
        for edge in edges:
            motion = UncertainPose(edge["transform"], edge["covariance"], edge["sensitivity"])
            first, second = edge["ends"].tolist()
            graph.add_edge(first, second, motion, Kind(edge["kind"]))
    _require(len(np.unique(graph.components()[: len(nodes)])) <= 1, "edges")


def _read_places(archive: Archive, read: Map) -> None:
    entries = _records(archive, "entries", ENTRY)
    _require(len(entries) == archive.integer("count"), "entries")
    has_node = entries["node"] >= 0
    _require(np.array_equal(np.sort(entries["node"][has_node]), np.arange(len(read.graph))), "entries")
    _require(((entries["span"] > 0) & (entries["baseline"] > 0))[has_node].all(), "entries")
    for index, (name, features) in enumerate(read.places.read(archive)):
        stamp_ns, head, node, span, baseline = entries[index].tolist()
        points = None
        if span > 0:
            table = archive.array(key := f"{index}/points")
            _require(table.dtype == np.float32 and table.shape == (features.scores.size, 3), key)
            _require((np.isfinite(table[:, 2]) & (table[:, 2] >= 0)).all(), key)
            points = Points(table[:, :2].astype(float), span, table[:, 2].astype(float), baseline)
        read.add(name, features, Entry(stamp_ns, head, points, node if node >= 0 else None))


def _read_spots(archive: Archive, read: Map) -> None:
    spots = _records(archive, "spots", SPOT)
    try:
        names = json.loads(archive.text("spot_names"))
    except (json.JSONDecodeError, RecursionError):
        names = None
    _require(isinstance(names, list) and all(isinstance(name, str) for name in names), "spot_names")
    _require(len(names) == len(spots) and np.isin(spots["node"], list(read.names)).all(), "spots")
    _require(are_rigid(spots["place_from_spot"]), "spots")
    for name, spot in zip(names, spots, strict=True):
        read.spots[name] = Spot(int(spot["node"]), spot["place_from_spot"])
    world = archive.array("world_from_map")
    _require(
        world.dtype == float and world.shape in ((0, 4, 4), (1, 4, 4)) and are_rigid(world), "world_from_map"
    )
    read.world_from_map = next(iter(world), None)
