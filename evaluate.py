"""The same as `voicedetect evaluate`."""

import sys

from voicedetect.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
