"""Loads `erc serve` from a second process on loopback.

clients   turns a second from 1 and from 32 clients, each pushing MELD's lines and awaiting every answer
upload    a live turn's delay alone, beside a long transcript's upload, and beside a recording's
memory    the server's memory over 10,000 conversations, of which half are ended and half expire
"""

import argparse
import asyncio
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


async def during(
    session: aiohttp.ClientSession, clients: int, dialogues: list[Any], other: Any
) -> tuple[float, str]:
    """The turns a second that `clients` get while `other` is awaited, and their delays."""
    delays: list[float] = []
    source, began = itertools.cycle(dialogues), time.perf_counter()
    talking = [asyncio.create_task(talk(session, source, delays)) for _ in range(clients)]
    await other
    rate = len(delays) / (time.perf_counter() - began)
    for task in talking:
        if not task.cancel():
            task.result()
    median, high, worst = 1000 * np.percentile(delays, [50, 95, 100])
    return rate, f"{rate:6.1f} turns/s, delay: median {median:.0f} ms, p95 {high:.0f} ms, most {worst:.0f} ms"


async def clients(session: aiohttp.ClientSession, dialogues: list[Any], args: Any, _: Any) -> None:
    await during(session, CLIENTS, dialogues[::-1], asyncio.sleep(args.seconds / 3))  # to warm up
    one, line = await during(session, 1, dialogues, asyncio.sleep(args.seconds))
    print(f" 1 client   {line}")
    many, line = await during(session, CLIENTS, dialogues, asyncio.sleep(args.seconds))
    print(f"{CLIENTS} clients  {line}\n{many / one:.2f} times as many turns a second")


async def upload(session: aiohttp.ClientSession, dialogues: list[Any], args: Any, _: Any) -> None:
    lines = [f"{turn['speaker']}: {turn['text']}" for turns in dialogues for turn in turns][:1000]
    calls = sorted((args.data_dir / "calls").glob("*.wav"))[:3]
    soundfile.write(
        sound := io.BytesIO(), np.concatenate([soundfile.read(path)[0] for path in calls]), 8000, format="WAV"
    )
    print(f"{'Alone':<22}{(await during(session, 1, dialogues, asyncio.sleep(args.seconds / 3)))[1]}")
    for name, content in {"turns.txt": "\n".join(lines).encode(), "calls.wav": sound.getvalue()}.items():
        (form := aiohttp.FormData()).add_field("file", content, filename=name)
        began = time.perf_counter()
        _, line = await during(session, 1, dialogues, post(session, "files?format=html", data=form))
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
    parser.add_argument("--seconds", type=float, default=12, help="for each number of clients")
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
