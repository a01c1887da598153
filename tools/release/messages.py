"""The messages' promises. Reading them needs no ROS."""

from tools.release.compare import Description
from tools.release.sample import CHECKOUT


def describe_message(definition: str) -> str:
    """Its fields as one text, which cannot grow: even an added field breaks recorded bags."""
    lines = (line.partition("#")[0].split() for line in definition.splitlines())
    return "; ".join(" ".join(words) for words in lines if words)


def describe_messages() -> Description:
    """Every message of the package."""
    return {path.stem: describe_message(path.read_text()) for path in sorted(CHECKOUT.glob("msg/*.msg"))}
