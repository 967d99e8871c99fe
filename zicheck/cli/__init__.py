"""The command line: it parses the arguments, runs a command and prints the result."""

import gc
import sys

from zicheck.cli import process, streams
from zicheck.errors import ZicheckError


def main() -> None:
    process.prepare()
    try:
        with process.importing():
            from zicheck.cli.commands import app

        app(prog_name="zicheck")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        streams.say_error(error)
        sys.exit(error.exit_status if isinstance(error, ZicheckError) else 1)
    finally:
        gc.freeze()  # Python then skips its garbage collection at exit, which takes time
