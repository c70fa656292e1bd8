"""`erc serve`."""

import argparse
import os
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from erc.cli.model_flags import add_model_flags, pipeline_from_flags
from erc.model.audio_decoding_erc import require
from erc.model.errors_erc import ErcError
from erc.server.limits import MEANINGS, Limits
from erc.speech.options import DEFAULT_ASR_MODEL

# oneDNN compiles a kernel for each number of tokens in a pass, and it and torch each keep 1,024. Batches of
# ever new sizes would slowly fill them, with over 300 MB. This many still cover the usual lone turns.
_CACHED_KERNELS = 192
_KERNEL_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")


def main(argv: list[str]) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    limits = {name: getattr(args, name) for name in MEANINGS}
    if wrong := [name for name, value in limits.items() if not value > 0]:
        parser.error(f"--{wrong[0]} must be above 0")
    if args.ssl_keyfile and not args.ssl_certfile:
        parser.error("--ssl_keyfile needs --ssl_certfile")
    if missing := [
        path for path in (args.ssl_certfile, args.ssl_keyfile) if path and not Path(path).is_file()
    ]:
        raise ErcError(f"{missing[0]}: no such file")
    for library in ("fastapi", "fastapi_offline", "httptools", "python_multipart", "uvicorn", "websockets"):
        require(library, 'run `pip install ".[server]"` in the erc checkout')
    for variable in _KERNEL_CACHES:
        os.environ.setdefault(variable, str(_CACHED_KERNELS))
    from erc.server import running
    from erc.server.app import create_app

    def load() -> Any:
        pipeline = pipeline_from_flags(args, args.model)
        if "text" in pipeline.model.config.modalities:
            pipeline("Hello, how can I help you today?")  # The first pass lays out the weights.
        print("The model is ready.", file=sys.stderr)
        return pipeline

    name = Path(args.model).resolve().name if args.model and Path(args.model).exists() else args.model
    app = create_app(
        load,
        model_name=name or "erc starter model",
        token=args.token or os.environ.get("ERC_TOKEN") or None,
        limits=Limits(**limits),
        asr_model=args.asr_model,
    )
    with running.bind(app, args.host, args.port) as listener:
        address = running.address(listener).replace("http", "https" if args.ssl_certfile else "http")
        print(f"Serving on {address} (the API is described at /docs). Loading the model…", file=sys.stderr)
        running.run(app, listener, ssl_certfile=args.ssl_certfile, ssl_keyfile=args.ssl_keyfile)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="erc serve", description="Serve a model over HTTP, with a page at /."
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="any address but loopback needs a token (default: %(default)s)"
    )
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    parser.add_argument(
        "--token", help="what clients must send; prefer the variable ERC_TOKEN, which other users cannot see"
    )
    parser.add_argument("--ssl_certfile", metavar="PEM", help="serve HTTPS with this certificate")
    parser.add_argument("--ssl_keyfile", metavar="PEM", help="the certificate's private key")
    parser.add_argument(
        "--asr_model",
        default=DEFAULT_ASR_MODEL,
        help="the Whisper model that transcribes (default: %(default)s)",
    )
    add_model_flags(parser, help="a checkpoint folder or Hub id (default: the starter model)")
    group = parser.add_argument_group("limits")
    for limit in fields(Limits):
        meaning = f"{MEANINGS[limit.name]} (default: %(default)s)"
        kind = int if limit.type is int else float
        group.add_argument(f"--{limit.name}", type=kind, default=limit.default, metavar="N", help=meaning)
    return parser
