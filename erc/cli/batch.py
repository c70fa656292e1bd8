"""`erc predict --output_dir`: a batch that can be killed and repeated, and shared among processes."""

import hashlib
import os
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from erc import __version__, processes
from erc.cli.batch_folder import BatchFolder, version
from erc.cli.predictor import Predictor, write_report
from erc.cli.progress import Progress, say
from erc.cli.summary_flags import Summaries
from erc.files import atomic
from erc.inputs.columns import parse_columns
from erc.inputs.folders import is_batch_output
from erc.model.errors_erc import ErcError
from erc.reports.text import printable

_LISTED_FAILURES = 20
_SAMPLED_BYTES = 1 << 16  # from each part of a file of weights, to tell that a model was trained again


def run_batch(args: Namespace) -> int:
    """Only the first process reports failure, and last of all: a launcher stops the others when one does."""
    with processes.joined():
        _choose_device(args)
        args.files = _without_output(args.files, args.output_dir)
        predictor = Predictor(args, quiet=not processes.is_main())
        folder = BatchFolder(args.output_dir, args.format or "jsonl", args.files)
        with folder.held(_settings(args, predictor.options)) if processes.is_main() else nullcontext():
            if processes.is_main():  # now, and not after a night's work
                folder.claim("failures", "table")
                if args.per != "turn":
                    folder.claim(f"{args.per}s")
            paths = list({os.path.abspath(path): path for path in predictor.paths}.values())  # noqa: PTH100
            waiting = [path for path in paths if not folder.is_done(path)] if processes.is_main() else []
            waiting = processes.gather(waiting)[0]
            if processes.is_main():
                say(f"Files to predict: {len(waiting):,}; skipped as finished: {len(paths) - len(waiting):,}")
            _work(predictor, folder, list(processes.share(waiting)))
            failures = {
                path: text for own in processes.gather(predictor.failures) for path, text in own.items()
            }
            if not processes.is_main():
                return 0
            finished = [path for path in paths if path not in failures]
            _list_failures(failures, folder.claim("failures", "table"))
            say(f"Results in {args.output_dir}: {len(finished):,} of {len(paths):,} files")
            _summarise(args, folder, finished)
    return 1 if failures else 0


def _without_output(names: list[str], output: Path) -> list[str]:
    """When the command is repeated, the shell's `calls/*` names its results too."""
    is_own = [
        is_batch_output(name) or (len(names) > 1 and os.path.realpath(name) == os.path.realpath(output))
        for name in names
    ]
    if all(is_own):
        raise ErcError(f"{names[0]} is a result of erc's, not a conversation")
    if any(is_own):
        processes.say(f"Skipped erc's own output: {sum(is_own):,}")
    return [name for name, skipped in zip(names, is_own, strict=True) if not skipped]


def _work(predictor: Predictor, folder: BatchFolder, paths: list[str]) -> None:
    versions = {}
    for path in paths:
        try:
            folder.check_free(path)
            versions[path] = version(path)
        except (ErcError, OSError) as error:
            predictor.fail(path, error)
    title = f"Process {processes.rank() + 1} of {processes.count()}: " if processes.count() > 1 else ""
    with Progress(list(versions), always=True, title=title) as progress:
        for path, dialogues in predictor.predict(list(versions), progress):
            try:
                folder.save(path, versions[path], dialogues, predictor.labels)
            except OSError as error:
                predictor.fail(path, error)


def _list_failures(failures: dict[str, str], path: Path) -> None:
    if not failures:
        path.unlink(missing_ok=True)
        return
    with atomic(path) as temporary:
        temporary.write_text("".join(printable(text) + "\n" for text in failures.values()), encoding="utf-8")
    say(f"Files that failed, which a repeated command tries again: {len(failures):,}. {path} has the causes")
    for name in list(failures)[:_LISTED_FAILURES]:
        say(f"  {name}")


def _summarise(args: Namespace, folder: BatchFolder, finished: list[str]) -> None:
    """One ranked list and one page, of the files that finished now or earlier."""
    if not finished or (args.per == "turn" and not args.report):
        return
    if missing := next((path for path in finished if not folder.result(path).exists()), None):
        raise ErcError(f"{folder.result(missing)} is missing: all machines need the same --output_dir")
    labels = folder.labels(finished[0])
    summaries = Summaries(args, labels)
    for path in finished:
        for dialogue in folder.dialogues(path):
            summaries.add(dialogue)
    if args.per != "turn":
        target = folder.claim(f"{args.per}s")
        folder.write(target, labels, lambda writer: writer.write_summaries(summaries.rows()))
        say(f"Wrote {target}")
    if args.report:
        write_report((dialogue for path in finished for dialogue in folder.dialogues(path)), args)
    summaries.check()


def _choose_device(args: Namespace) -> None:
    """Each of a machine's processes takes a GPU of its own, or its share of the cores."""
    if processes.count() > 1 and args.device in (None, "cuda") and torch.cuda.is_available():
        args.device = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    processes.use_all_cores(args.device or ("cuda" if torch.cuda.is_available() else "cpu"))


def _settings(args: Namespace, options: dict[str, Any]) -> dict[str, Any]:
    """What the predictions depend on, by flag. A wrong --encoding makes files fail, and may be corrected."""
    flags = {
        name: value for name, value in options.items() if name not in ("device", "dtype", "cache", "encoding")
    }
    flags["column"] = parse_columns(flags.pop("columns"))
    flags["model"] = [
        _model_identity(name) for name in args.model or ()
    ] or f"the starter of erc {__version__}"
    flags["revision"] = args.revision
    return {f"--{name}": value for name, value in flags.items() if value}


def _model_identity(name: str) -> str:
    if not Path(name).is_dir():
        return name
    digest = hashlib.sha256()
    for weights in sorted(Path(name).glob("*.safetensors")) or sorted(Path(name).glob("*/*.safetensors")):
        with weights.open("rb") as file:
            for part in range(16):
                file.seek(weights.stat().st_size * part // 16)
                digest.update(file.read(_SAMPLED_BYTES))
    return f"weights {digest.hexdigest()[:16]}"
