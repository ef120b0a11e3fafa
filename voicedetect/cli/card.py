"""voicedetect card"""

import argparse
from pathlib import Path

import yaml


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="voicedetect card", description="Prints a checkpoint's model card as YAML."
    )
    parser.add_argument("checkpoint", type=Path, help="a model.ckpt that training wrote")
    options = parser.parse_args(arguments)

    from voicedetect.detector.checkpoint import read_checkpoint

    print(yaml.safe_dump(read_checkpoint(options.checkpoint).get("card"), sort_keys=False), end="")
    return 0
