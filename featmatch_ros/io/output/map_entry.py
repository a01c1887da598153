"""What summary.json says of a run's map."""

from collections.abc import Mapping

from featmatch_ros.places.map import Outline

COUNTS = "loops", "relocalised", "refused", "thinned"


def as_map_entry(outline: Outline, places: int, counts: Mapping[str, int]) -> dict[str, object]:
    """The run's counts, the two ends of each loop, and the named spots' positions, in metres."""
    return {
        "places": places,
        **{name: counts.get(name, 0) for name in COUNTS},
        "loop_ends": outline.loops.round(3).tolist(),
        "names": {name: pose[:3, 3].round(3).tolist() for name, pose in outline.names.items()},
    }
