"""The output folder of a run, which several jobs may share and any of them may be killed in."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from erc.evaluation.intervals import combined, intervals_of
from erc.files import read_json, write_json
from erc.model.errors_erc import ErcError
from erc.reports.results import mean_and_deviation
from erc.training.arguments import ARGUMENT_NAMES


class RunFolder:
    """`run.json` says what the run is, and `fold-N/` are its finished folds.

    `logs/fold-N/` has the loggers' files and, until that fold is finished, its step checkpoints.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.logs, self.work = path, path / "logs", path / ".work"

    def check(self, identity: dict[str, Any]) -> None:
        """Refuse a folder that holds a checkpoint, or a run with other data or settings."""
        if (self.path / "config.json").exists():
            raise ErcError(f"{self.path} is a checkpoint, not a run: choose another --output_dir")
        if (self.path / "run.json").exists():
            stored = self._stored()["identity"]
            for name in [*identity, *ARGUMENT_NAMES.intersection(stored)]:
                if not _same(stored.get(name), identity.get(name)):
                    raise ErcError(
                        f"{self.path} holds a run with other settings ({name} was {stored.get(name)}, "
                        f"and is now {identity.get(name)}): choose another --output_dir"
                    )
        elif self.path.is_file() or any(self.path.glob("fold-*")) or (self.path / "results.json").exists():
            raise ErcError(f"{self.path} already holds other results: choose another --output_dir")

    def claim(self, identity: dict[str, Any], first_seed: int) -> None:
        with self._lock("run"):
            self.check(identity)
            if not (self.path / "run.json").exists():
                write_json(self.path / "run.json", {"identity": identity, "first_seed": first_seed})

    def fold_path(self, fold: int, seed: int) -> Path:
        is_first = seed == self._stored()["first_seed"]
        return self.path / (f"fold-{fold}" if is_first else f"fold-{fold}-seed-{seed}")

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        """Keep other jobs off this fold. Its step checkpoints are deleted only once it is finished."""
        try:
            held = self._lock(name).acquire(timeout=0)
        except Timeout:
            raise ErcError(f"another job is training {self.path / name}") from None
        with held:
            yield
            for steps in list((self.logs / name).rglob("checkpoint-*")):
                shutil.rmtree(steps)

    def write_results(self) -> dict[str, Any]:
        """Gather every finished fold, whichever job trained it."""
        with self._lock("run"):
            folds = []
            for path in self.path.glob("fold-*/training.json"):
                record = read_json(path)
                where = {"fold": record["fold"], "seed": record["seed"], "folder": path.parent.name}
                folds.append(
                    {
                        **where,
                        **record["scores"],
                        **{key: record.get(key) for key in ("validation", "overlap")},
                    }
                )
            folds.sort(key=lambda fold: (fold["fold"], "seed" in fold["folder"], fold["seed"]))
            mean, deviation = mean_and_deviation(folds)
            shared = {
                name: record[name] for name in ("recipe", "labels", "modalities", "causal", "anonymous")
            }
            results = {
                "corpus": record["corpus"]["name"],
                **shared,
                "folds": folds,
                "mean": mean,
                "std": deviation,
                "intervals": self._intervals([fold["folder"] for fold in folds]),
            }
            write_json(self.path / "results.json", results)
        return results

    def _intervals(self, folders: list[str]) -> dict[str, dict[str, list[float]]]:
        """Those of the mean over the folds, by subset. Seeds of one fold share their resamples."""
        paths = [self.path / folder / "resamples.json" for folder in folders]
        if not all(path.exists() for path in paths):
            return {}
        runs, intervals = list(map(read_json, paths)), {}
        for subset in dict.fromkeys(subset for run in runs for subset in run):
            own = [run[subset] for run in runs if subset in run]
            intervals[subset or "all"] = intervals_of(combined(own, [1 / len(own)] * len(own)))
        return intervals

    def _stored(self) -> dict[str, Any]:
        stored = read_json(self.path / "run.json")
        if not (
            isinstance(stored, dict) and isinstance(stored.get("identity"), dict) and "first_seed" in stored
        ):
            raise ErcError(f"{self.path / 'run.json'} does not describe a run: choose another --output_dir")
        return stored

    def _lock(self, name: str) -> FileLock:
        self.work.mkdir(parents=True, exist_ok=True)
        return FileLock(self.work / f"{name}.lock")


def _same(stored: Any, given: Any) -> bool:
    """A folder is the same however its path is spelt."""
    are_text = isinstance(stored, str) and isinstance(given, str)
    return stored == given or (are_text and Path(stored).resolve() == Path(given).resolve())
