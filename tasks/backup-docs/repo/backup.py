"""Pack a folder into a dated archive, then delete the oldest archives."""

import argparse
import shutil
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--keep", type=int, default=14)
    args = parser.parse_args()
    if args.keep < 1:
        parser.error("--keep must be 1 or more")
    shutil.make_archive(args.target / time.strftime("backup-%Y%m%d"), "gztar", args.source)
    for old in sorted(args.target.glob("backup-*.tar.gz"))[: -args.keep]:
        old.unlink()


if __name__ == "__main__":
    main()
