import sys

from drydock.schema.errors import DrydockError, needing_dependencies


def main() -> None:
    try:
        with needing_dependencies():
            from drydock import cli

            cli.main()
    except DrydockError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:  # before the command has begun
        sys.exit(130)


if __name__ == "__main__":
    main()
