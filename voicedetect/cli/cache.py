"""voicedetect cache"""

import argparse

from voicedetect.storage.cache import SUBFOLDERS, Cache


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="voicedetect cache", description="Shows what the cache holds, or clears it."
    )
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument("--dir", help="the cache_dir, if you set one")
    options = parser.parse_args(arguments)

    cache = Cache(options.dir)
    cache.remove_retired()
    if options.action == "clear":
        cache.remove(*SUBFOLDERS)
    print(cache.folder)
    for name, purpose in SUBFOLDERS.items():
        sizes = [file.stat().st_size for file in cache.entries(name)]
        print(f"{sum(sizes) / 1e6:10.1f} MB in {len(sizes):6} files: {purpose}")
    print(f"Training keeps the features under cache_gb, by default {cache.limit_gb:g} GB.")
    return 0
