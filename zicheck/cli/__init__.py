"""The command line: it parses the arguments, runs a command and prints the result."""

import sys

from zicheck.cli import process, streams
from zicheck.errors import ZicheckError


def main() -> None:
    process.prepare()
    try:
        from zicheck.cli.commands import app

        app(prog_name="zicheck")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        streams.say_error(error)
        sys.exit(error.exit_status if isinstance(error, ZicheckError) else 1)
    finally:
        process.imports_finished()  # also spares Python its slow collection at exit
