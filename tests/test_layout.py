"""Imports point one way, and the code that travels with a checkpoint stands alone."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "erc"
ORDER = [
    *("model", "files", "memory", "evaluate_metrics", "reports", "processes", "hub", "speech", "inputs"),
    *("datasets_scripts", "evaluation", "training", "server", "cli"),
]


def test_each_folder_imports_only_from_those_before_it():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = set(re.findall(r"from erc(?:\.| import )([a-z]\w*)", path.read_text(encoding="utf-8")))
        assert used <= set(ORDER[: ORDER.index(own) + (own != "model")]), path
