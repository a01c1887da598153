"""File names that OpenCV's video classes can take."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def opencv_name(path: Path) -> Iterator[str]:
    """A name to open `path` by. Being absolute, it cannot be taken for a URL or a pipeline.

    OpenCV crashes on a name that is not UTF-8, so such a file is opened through a link.
    """
    name = str(path.resolve())
    if name.isprintable():
        yield name
        return
    with tempfile.TemporaryDirectory(prefix="featmatch-") as folder:
        link = Path(folder, "video" + (path.suffix if path.suffix.isascii() else ""))
        link.symlink_to(name)
        yield str(link)
