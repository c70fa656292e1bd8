"""`accelerate launch train.py …` is `erc train …` on one or more processes."""

import sys

from erc.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
