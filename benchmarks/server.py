"""Loads `erc serve` from a second process on loopback.

clients   turns a second when 1 and when 32 clients push the same turns, each awaiting every answer
upload    a live turn's delay alone, beside a long transcript's upload, and beside a recording's
memory    the server's memory over 10,000 conversations, of which half are ended and half expire
"""

import argparse
import asyncio
import csv
import io
import itertools
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
import psutil
import soundfile
from harness import meld_dialogues

CLIENTS = 32


@contextmanager
def server(flags: list[str]) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "erc.cli", "serve", "--port", "0", "--idle_seconds", "5", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            (url,) = re.findall(r"http://\S+", process.stderr.readline())
            next(line for line in process.stderr if "ready" in line)
            yield url, psutil.Process(process.pid)
        finally:
            process.terminate()


async def post(session: aiohttp.ClientSession, path: str, **options: Any) -> Any:
    async with session.post(f"/v1/{path}", **options) as response:
        return await response.json(content_type=None) if "html" not in path else await response.read()


async def talk(session: aiohttp.ClientSession, dialogues: Iterator[list[Any]], delays: list[float]) -> None:
    """One client, who holds one conversation after another."""
    for turns in dialogues:
        name = (await post(session, "conversations"))["id"]
        for turn in turns:
            began = time.perf_counter()
            await post(session, f"conversations/{name}/turns", json=turn)
            delays.append(time.perf_counter() - began)
        await session.delete(f"/v1/conversations/{name}")


def described(delays: list[float], seconds: float) -> str:
    median, high, worst = 1000 * np.percentile(delays, [50, 95, 100])
    delay = f"median {median:.0f} ms, p95 {high:.0f} ms, most {worst:.0f} ms"
    return f"{len(delays) / seconds:6.1f} turns/s, delay: {delay}"


async def during(session: aiohttp.ClientSession, dialogues: list[Any], other: Any) -> str:
    """How one client fares while `other` is awaited."""
    delays: list[float] = []
    began, talking = (
        time.perf_counter(),
        asyncio.create_task(talk(session, itertools.cycle(dialogues), delays)),
    )
    await other
    if not talking.cancel():
        talking.result()
    return described(delays, time.perf_counter() - began)


async def clients(session: aiohttp.ClientSession, dialogues: list[Any], args: Any, _: Any) -> None:
    async def timed(count: int, conversations: list[Any]) -> tuple[list[float], float]:
        delays: list[float] = []
        source, began = iter(conversations), time.perf_counter()
        await asyncio.gather(*(talk(session, source, delays) for _ in range(count)))
        return delays, time.perf_counter() - began

    await timed(CLIENTS, [turns[:2] for turns in dialogues[-CLIENTS:]])  # to warm up
    meld = [turns[: args.turns] for turns in dialogues if len(turns) >= args.turns][:CLIENTS]
    lines = itertools.cycle(call_lines(args.data_dir))
    calls = [list(itertools.islice(lines, args.turns)) for _ in range(CLIENTS)]
    for name, conversations in {"MELD": meld, "The calls": calls}.items():
        words = np.mean([len(turn["text"].split()) for turns in conversations for turn in turns])
        one, many = await timed(1, conversations), await timed(CLIENTS, conversations)
        print(f"{name}, {words:.1f} words a turn: {one[1] / many[1]:.2f} times as many turns a second")
        print(f"   1 client   {described(*one)}\n  {CLIENTS} clients  {described(*many)}")


def call_lines(data: Path) -> Iterator[dict[str, str]]:
    """The turns of the calls' transcripts that have words, without marks such as [noise]."""
    for path in sorted((data / "calls").glob("*.csv")):
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
            if text := re.sub(r"\[.*?\]|<.*?>", "", row["text"]).strip():
                yield {"speaker": row["speaker"], "text": text}


async def upload(session: aiohttp.ClientSession, dialogues: list[Any], args: Any, _: Any) -> None:
    lines = [f"{turn['speaker']}: {turn['text']}" for turns in dialogues for turn in turns][:300]
    calls = sorted((args.data_dir / "calls").glob("*.wav"))[:2]
    soundfile.write(
        sound := io.BytesIO(), np.concatenate([soundfile.read(path)[0] for path in calls]), 8000, format="WAV"
    )
    print(f"{'Alone':<22}{await during(session, dialogues, asyncio.sleep(4))}")
    for name, content in {"turns.txt": "\n".join(lines).encode(), "calls.wav": sound.getvalue()}.items():
        (form := aiohttp.FormData()).add_field("file", content, filename=name)
        began = time.perf_counter()
        line = await during(session, dialogues, post(session, "files?format=html", data=form))
        print(f"{f'Beside {name}':<22}{line}; the report took {time.perf_counter() - began:.0f} s")


async def memory(
    session: aiohttp.ClientSession, dialogues: list[Any], _: Any, process: psutil.Process
) -> None:
    lines = itertools.cycle(turn for turns in dialogues for turn in turns if len(turn["text"]) < 12)

    async def client(numbers: Iterator[int]) -> None:
        for number in numbers:
            name = (await post(session, "conversations"))["id"]
            await post(session, f"conversations/{name}/turns", json=next(lines))
            if number % 2:
                await session.delete(f"/v1/conversations/{name}")

    for done in range(2_000, 10_001, 2_000):
        numbers = iter(range(2_000))
        await asyncio.gather(*(client(numbers) for _ in range(CLIENTS)))
        print(f"{done:>6,} conversations  {process.memory_info().rss / 1e6:,.0f} MB")


async def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (clients, upload, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds meld/ and calls/")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    parser.add_argument("--turns", type=int, default=6, help="of each of the 32 conversations")
    args, flags = parser.parse_known_args()  # the other flags are the server's
    dialogues = [
        [{name: turn[name] for name in ("speaker", "text")} for turn in dialogue["turns"]]
        for dialogue in meld_dialogues(args.data_dir)
    ]
    with server(flags) as (url, process):
        async with aiohttp.ClientSession(url, raise_for_status=True) as session:
            for name in args.only:
                await benchmarks[name](session, dialogues, args, process)


if __name__ == "__main__":
    asyncio.run(main())
