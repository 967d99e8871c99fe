"""The command line: it parses, calls the API and renders."""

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
    except ZicheckError as error:
        streams.say(f"error: {error}")
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        streams.say_bug()
        sys.exit(1)
    finally:
        gc.freeze()  # spares the interpreter's last collections
