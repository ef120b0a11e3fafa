"""The `voicedetect` command."""

import errno
import io
import logging
import os
import sys
from importlib import import_module

from voicedetect.cli.memory import importing
from voicedetect.errors import UserError, is_out_of_memory
from voicedetect.version import VERSION

COMMANDS = {
    "train": "train and test systems: train -m feature=wsn,mfcc_delta fold=0,1,2,3,4",
    "evaluate": "score a checkpoint on a corpus: evaluate checkpoint=FILE data=hupa data.path=DIR",
    "calibrate": "adapt a checkpoint to a site: calibrate CHECKPOINT data=... out=DIR",
    "predict": "score recordings, as CSV: predict CHECKPOINT FILE_FOLDER_OR_MANIFEST...",
    "measure": "Praat's clinical measures, as CSV: measure FILE_FOLDER_OR_MANIFEST...",
    "inspect": "show a corpus and all its problems: inspect data=manifest data.path=my.csv",
    "report": "write OUT/report.html and its tables: report OUT...",
    "download": "fetch a public corpus: download svd|voiced DIR",
    "card": "show what a checkpoint was trained on, and how: card CHECKPOINT",
    "cache": "show what the cache holds, or clear it: cache [clear]",
    "figures": "draw the scattering paper's figures: figures HEALTHY_FILE PATHOLOGICAL_FILE",
}
USAGE = "\n".join(
    [
        "usage: voicedetect COMMAND [--help] ...\n",
        "Tells healthy from pathological voices.\n",
        *(f"  {name:9} {purpose}" for name, purpose in COMMANDS.items()),
    ]
)
MISTAKE = 2  # exit status; 1 means that some recordings could not be used


def main(arguments: list[str] | None = None) -> int:
    """Runs the `main` of the command's module. Returns the exit status."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(VERSION if command == "--version" else USAGE)
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # any name prints, in any locale
    logging.basicConfig(format="%(message)s", force=True)
    logging.getLogger("voicedetect").setLevel(logging.INFO)
    try:
        if command not in COMMANDS:
            raise UserError(f"There is no command {command!r}.\n{USAGE}")
        with importing():
            module = import_module(f"voicedetect.cli.{command}")
        return module.main(rest)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has left
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        way_out = "Free some space" if full else "Check the path and its permissions"
        print(f"error: {error}. {way_out}, then run the command again.", file=sys.stderr)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        print("error: Out of memory. Free some, then run the command again.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return MISTAKE
