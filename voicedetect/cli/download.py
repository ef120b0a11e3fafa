"""voicedetect download"""

import argparse
import shlex
from importlib import import_module
from pathlib import Path

from filelock import FileLock, Timeout

from voicedetect.errors import UserError, require


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="voicedetect download",
        description="Fetches a corpus into DIR. Run it again to resume.",
    )
    parser.add_argument("corpus", choices=["svd", "voiced"])
    parser.add_argument("folder", type=Path, metavar="DIR", nargs="?")
    parser.add_argument(
        "--diagnoses", nargs="+", default=[], metavar="NAME", help="for SVD; healthy always comes"
    )
    parser.add_argument("--list", action="store_true", help="show SVD's diagnoses, and stop")
    parser.add_argument("--url", help="a mirror of the Zenodo record or of PhysioNet's archive")
    options = parser.parse_args(arguments)
    source = import_module(f"voicedetect.corpora.{options.corpus}")
    url = options.url or source.URL

    if options.list:
        require(hasattr(source, "list_archives"), "Only SVD is divided by diagnosis.")
        for archive in source.list_archives(url):
            print(f"{archive.size / 1e6:8.0f} MB  {archive.name}")
        return 0
    require(options.folder, "Name the folder to download into.")
    folder = options.folder.expanduser()
    print(source.CREDIT, flush=True)
    try:
        with FileLock(folder / ".downloads" / "lock", timeout=0):
            source.download(folder, url, options.diagnoses)
    except Timeout as error:
        raise UserError(f"Another download into {folder} is running. Let it finish.") from error
    print(f"Next: voicedetect inspect data={options.corpus} data.path={shlex.quote(str(folder))}")
    return 0
