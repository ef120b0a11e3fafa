"""The same as `voicedetect train`."""

import sys

from voicedetect.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
