"""`python -m pjrt_rust_cpu --path` prints where the plugin is."""

import argparse

from . import library_path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pjrt_rust_cpu", description="A fast PJRT plugin for CPUs.")
    parser.add_argument("--path", action="store_true", required=True, help="print the path of the plugin")
    parser.parse_args()
    try:
        print(library_path())
    except FileNotFoundError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
