#!/usr/bin/env python3
"""Builds the engines from a checkout, before anything is installed. Takes `featmatch build`'s options."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    try:
        from featmatch_ros.cli.main import main
    except ImportError as error:
        sys.exit(f"featmatch: {error}. Install the packages of requirements.txt: see docs/install.md")
    sys.exit(main(["build", *sys.argv[1:]]))
