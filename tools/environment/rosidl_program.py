"""The programs through which CMake calls Humble's message generators, which its wheel leaves out.

It is installed under each generator's name, and only into ./run's own Humble.
"""

from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("--generator-arguments-file", required=True)
    parser.add_argument("--typesupports", nargs="+")
    parser.add_argument("--typesupport-impls", dest="typesupports", type=lambda text: text.split(";"))
    args = parser.parse_args()
    name = Path(__file__).name
    generator = import_module(name)
    generate = generator.generate_py if name == "rosidl_generator_py" else generator.generate_c
    if args.typesupports:
        generate(args.generator_arguments_file, args.typesupports)
    else:
        generate(args.generator_arguments_file)
