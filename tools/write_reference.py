"""Writes the tables of docs/parameters.md, and config/matcher.yaml, from the settings classes."""

import json
import re
from dataclasses import Field
from pathlib import Path
from typing import Any

from featmatch_ros.ros.node_settings import MatcherSettings, OdometrySettings
from featmatch_ros.settings import Options, Settings, option_specs

CHECKOUT = Path(__file__).resolve().parents[1]
HEAD = """\
# Every parameter at its default. Copy it, change what you need, and pass it as params_file:=FILE.
# Those marked (live) can change while the node runs.
"""


def _allowed(spec: Field[Any]) -> str:
    between = spec.metadata["between"]
    return "{:g} to {:g}".format(*between) if between else ", ".join(spec.metadata["choices"])


def _default(spec: Field[Any]) -> str:
    return json.dumps([""] if spec.default == () else spec.default)


def _table(specs: list[Field[Any]]) -> str:
    rows = (
        f"| `{s.name}` | `{_default(s)}` | {_allowed(s)} | {'yes' * s.metadata['live']} "
        f"| {s.metadata['text']} |\n"
        for s in specs
    )
    return "| Name | Default | Allowed | Live | Meaning |\n|---|---|---|---|---|\n" + "".join(rows)


def _section(node: str, kind: type[Options]) -> str:
    lines = [f"/**/{node}:", "  ros__parameters:"]
    for name, spec in option_specs(kind).items():
        notes = f" Allowed: {_allowed(spec)}." * bool(_allowed(spec)) + " (live)" * spec.metadata["live"]
        lines += [f"    # {spec.metadata['text']}{notes}", f"    {name}: {_default(spec)}"]
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    """Each file as it should be."""
    shared, page = option_specs(Settings), CHECKOUT / "docs/parameters.md"
    own = [spec for name, spec in option_specs(MatcherSettings).items() if name not in shared]
    tables = map(_table, (list(shared.values()), own, list(option_specs(OdometrySettings).values())))
    return {
        page: re.sub(r"(?m)^\| Name \| Default .*\n(\|.*\n)*", lambda _: next(tables), page.read_text()),
        CHECKOUT / "config/matcher.yaml": HEAD
        + _section("matcher", MatcherSettings)
        + _section("odometry", OdometrySettings),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
