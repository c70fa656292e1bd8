"""Time and memory of reading a large table, beside pandas.

python benchmarks/reading.py [--rows 250000 1000000] [--formats csv json jsonl parquet]
"""

import argparse
import csv
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

WORDS = "the kiln cracked overnight and nobody called me back about my twelve bowls so I am rather upset"
LABELS = ("neutral", "joy", "anger", "sadness")


def rows(count: int) -> Iterator[dict[str, str | float]]:
    """Conversations of twenty turns of about 65 characters, with seven columns."""
    draw, words = random.Random(0), WORDS.split()
    for number in range(count):
        start = round(number % 20 * 5 + draw.random(), 3)
        yield {
            "dialogue_id": f"call-{number // 20}",
            "speaker": ("agent", "customer")[number % 2],
            "text": " ".join(draw.choices(words, k=12)),
            "start": start,
            "end": round(start + 3 + draw.random(), 3),
            "label": draw.choice(LABELS),
            "account": f"{number // 20:07}",
        }


def write(path: Path, count: int) -> None:
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows(count))), path)
        return
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows(count))
        elif path.suffix == ".json":
            file.writelines(",["[not n] + json.dumps(row) for n, row in enumerate(rows(count)))
            file.write("]")
        else:
            writer = csv.DictWriter(file, list(next(rows(1))))
            writer.writeheader()
            writer.writerows(rows(count))


def measure(reader: str, path: Path) -> None:
    """Runs in a process of its own, so that the peak is this reader's."""
    began = time.process_time()
    if reader == "pandas":  # to the same kind of result, without any check
        import pandas

        frame = pandas.read_csv(path, dtype={"account": str})
        turns = len(frame.to_dict("records"))
    elif reader == "read_corpus":
        from erc.datasets_scripts import read_corpus

        turns = sum(len(one["turns"]) for one in read_corpus("table", path).split("all"))
    else:
        from erc.inputs import read_conversations

        turns = sum(len(one["turns"]) for one in read_conversations(path))
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    size = path.stat().st_size
    print(
        f"| {reader} | {path.suffix[1:]} | {turns:,} | {size / 1e6:.0f} MB "
        f"| {seconds:.1f} s | {peak / 1e6:.0f} MB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", default=["csv"], choices=["csv", "json", "jsonl", "parquet"])
    parser.add_argument("--readers", nargs="+", default=["read_conversations", "read_corpus", "pandas"])
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.step:
        step, path = args.step[0], Path(args.step[1])
        return write(path, int(step)) if step.isdecimal() else measure(step, path)
    print("| Reader | Format | Rows | File | CPU time | Peak memory |\n|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for count in args.rows:
            for form in args.formats:
                readers = [reader for reader in args.readers if reader != "pandas" or form == "csv"]
                for step in (str(count), *readers):
                    subprocess.run(
                        [sys.executable, __file__, "--step", step, f"{folder}/t.{form}"], check=True
                    )
    return None


if __name__ == "__main__":
    main()
