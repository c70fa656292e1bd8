"""The output folder of a run, which several jobs may share and any of them may be killed in."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from erc.files import read_json, write_json
from erc.model.errors_erc import ErcError
from erc.reports.results import mean_and_deviation

# What a run did if its `run.json` does not say.
_UNRECORDED = {"audio_trim": False, "generation_share": 1.0, "standardise": False, "encoder_dropout": True}


class RunFolder:
    """`run.json` says what the run is, `fold-N/` are its finished folds, and `.work/` its unfinished ones."""

    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / ".work"

    def check(self, identity: dict[str, Any]) -> None:
        """Refuse a folder that holds a run with other data or settings."""
        if (self.path / "run.json").exists():
            stored = _UNRECORDED | read_json(self.path / "run.json")["identity"]
            if changed := [name for name in {**stored, **identity} if stored.get(name) != identity.get(name)]:
                name = changed[0]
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
        is_first = seed == read_json(self.path / "run.json")["first_seed"]
        return self.path / (f"fold-{fold}" if is_first else f"fold-{fold}-seed-{seed}")

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        """Keep other jobs off this fold. Its work files go once it is finished, and stay if it is not."""
        try:
            held = self._lock(name).acquire(timeout=0)
        except Timeout:
            raise ErcError(f"another job is training {self.path / name}") from None
        with held:
            yield
            shutil.rmtree(self.work / name, ignore_errors=True)

    def write_results(self) -> dict[str, Any]:
        """Gather every finished fold, whichever job trained it."""
        with self._lock("run"):
            folds = []
            for path in self.path.glob("fold-*/training.json"):
                record = read_json(path)
                where = {"fold": record["fold"], "seed": record["seed"], "folder": path.parent.name}
                folds.append({**where, **record["scores"], "validation": record["validation"]})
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
            }
            write_json(self.path / "results.json", results)
        return results

    def _lock(self, name: str) -> FileLock:
        self.work.mkdir(parents=True, exist_ok=True)
        return FileLock(self.work / f"{name}.lock")
