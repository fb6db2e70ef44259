import importlib.util
import sys


def main() -> None:
    if not all(map(importlib.util.find_spec, ("typer", "rich"))):
        sys.exit("error: the command needs Drydock's dependencies. Install it again without --no-deps.")
    try:
        from drydock import cli

        cli.main()
    except KeyboardInterrupt:  # before the command has begun
        sys.exit(130)


if __name__ == "__main__":
    main()
