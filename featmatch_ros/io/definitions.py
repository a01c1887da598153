"""The package's message types for rosbags, which reads and writes bags without ROS."""

import re
from pathlib import Path
from typing import Any

from rosbags.typesys import get_types_from_msg

_PACKAGE = Path(__file__).parents[1]
# Installing puts the .msg files inside the package; a checkout has them beside it.
FOLDER = _PACKAGE / "msg_files" if (_PACKAGE / "msg_files").is_dir() else _PACKAGE.parent / "msg"


def own_types() -> dict[str, Any]:
    """What `Typestore.register` takes."""
    types: dict[str, Any] = {}
    for path in sorted(FOLDER.glob("*.msg")):
        fields = re.sub(" *#.*", "", path.read_text())  # rosbags takes a constant's comment for its value
        types |= get_types_from_msg(fields, f"featmatch_ros/msg/{path.stem}")
    return types
