"""voicedetect card"""

import argparse
import os

import yaml

from voicedetect.cli.patterns import one_checkpoint


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="voicedetect card", description="Prints a checkpoint's model card as YAML."
    )
    parser.add_argument("checkpoint", nargs=1, help="a model.ckpt that training wrote")
    options, others = parser.parse_known_args(arguments)  # a shell may have expanded a pattern
    if not all(map(os.path.isfile, others)):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    checkpoint = one_checkpoint([*options.checkpoint, *others])

    from voicedetect.backend.checkpoint import read_checkpoint

    print(yaml.safe_dump(read_checkpoint(checkpoint).get("card"), sort_keys=False), end="")
    return 0
