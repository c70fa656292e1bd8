"""`erc listen`: raw audio on standard input, and a line of JSON for each turn as it ends."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress

from erc.cli.model_flags import add_model_flags, pipeline_from_flags
from erc.cli.speech_flags import add_speech_flags, speech_options
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Turn
from erc.reports.writers import json_line, unscored_as_empty
from erc.speech.streams import ENCODINGS, Blocks

_CHUNK_BYTES = 1 << 13
_FILE_MARKS = (b"RIFF", b"RF64", b"OggS", b"fLaC", b"ID3\x03", b"ID3\x04", b"\x1aE\xdf\xa3", b"FORM", b".snd")


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="erc listen",
        description="Read raw audio from standard input, and write a line of JSON for each turn as it ends.",
        epilog="example: ffmpeg -v error -f pulse -i default -ac 1 -ar 16000 -f s16le - | erc listen",
    )
    group = parser.add_argument_group("audio")
    group.add_argument("--sampling_rate", type=int, default=16000, metavar="HZ", help="(default: 16000)")
    group.add_argument("--channels", type=int, default=1, metavar="N", help="interleaved (default: 1)")
    group.add_argument("--encoding", choices=ENCODINGS, default="s16le", help="(default: s16le, 16-bit PCM)")
    add_speech_flags(parser, files=False)
    add_model_flags(parser, nargs="+", metavar="CHECKPOINT", help="a folder or Hub id (default: the starter)")
    args = parser.parse_args(argv)
    audio, options = (args.sampling_rate, args.channels), speech_options(args)
    Blocks(*audio, args.encoding)  # refuses bad flags before the models are loaded
    if sys.stdin.isatty():
        raise ErcError(f"pipe raw audio into this command; for {parser.epilog}")

    from erc.speech.live import listen

    live = listen(pipeline_from_flags(args, args.model), *audio, encoding=args.encoding, **options)
    print(f"Listening to {args.channels} channel(s) of {args.encoding} at {audio[0]} Hz.", file=sys.stderr)
    count, status = 0, 130
    with suppress(KeyboardInterrupt):  # Ctrl-C is how a microphone is stopped, and the last turn still counts
        chunk = sys.stdin.buffer.read(8)
        if chunk.startswith(_FILE_MARKS) or chunk[4:] == b"ftyp":
            raise ErcError("standard input is an audio file, not raw samples: give it to `erc predict`")
        while chunk:
            count += _write(live.feed(chunk))
            chunk = sys.stdin.buffer.read1(_CHUNK_BYTES)  # type: ignore[union-attr]
        status = 0
    if not count + _write(live.close()):
        print("No speech was found. Check --sampling_rate, --channels and --encoding.", file=sys.stderr)
    if live.left_out:
        print(f"Left out {live.left_out} sound(s) with no recognisable words.", file=sys.stderr)
    return status


def _write(turns: Sequence[Turn]) -> int:
    for turn in turns:
        print(json_line(unscored_as_empty(dict(turn))), flush=True)
    return len(turns)
