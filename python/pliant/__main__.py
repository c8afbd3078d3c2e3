"""The `pliant` command, which is the package's own program."""

import os
import sys

from pliant._library import PREFIX


def main() -> None:
    program = str(PREFIX / "bin" / "pliant")
    try:
        os.execv(program, [program, *sys.argv[1:]])
    except OSError as error:
        print(f"error: cannot start {program}: {error.strerror}", file=sys.stderr)
        sys.exit(3)


if __name__ == "__main__":
    main()
