"""`ros2 launch` for ./run's own ROS 2, since no package registry has the real ros2launch.

It hands the file to the real LaunchService. It is installed only into that environment.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ament_index_python import get_package_share_directory
from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import AnyLaunchDescriptionSource
from ros2cli.command import CommandExtension


class LaunchVerb(CommandExtension):
    """Run a launch file."""

    def add_arguments(self, parser: ArgumentParser, cli_name: str) -> None:
        parser.add_argument("words", nargs="+", metavar="[PACKAGE] FILE [name:=value ...]")

    def main(self, *, parser: ArgumentParser, args: Namespace) -> int | str:
        pairs = [word for word in args.words if ":=" in word]
        *package, name = (word for word in args.words if ":=" not in word)
        if len(package) > 1:
            return "launch arguments have the form name:=value"
        path = Path(get_package_share_directory(package[0]), "launch", name) if package else Path(name)
        if not path.is_file():
            return f"there is no launch file {path}"
        arguments = [tuple(pair.split(":=", 1)) for pair in pairs]
        include = IncludeLaunchDescription(AnyLaunchDescriptionSource(str(path)), launch_arguments=arguments)
        service = LaunchService(argv=pairs, noninteractive=not sys.stdin.isatty())
        service.include_launch_description(LaunchDescription([include]))
        return int(service.run())
