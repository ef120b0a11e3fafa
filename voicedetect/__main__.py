"""The same as the `voicedetect` command."""

import sys

from voicedetect.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
