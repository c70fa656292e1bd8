"""One reader per corpus, and users' tables, all ending in one schema.

Importing this package is cheap: `datasets`, pyarrow and openpyxl are imported by the calls that need them.
"""

from erc.datasets_scripts.cells import parse_time
from erc.datasets_scripts.corpus import CORPORA, Corpus, load_corpus, read_corpus
from erc.datasets_scripts.records import dialogues_from_records
from erc.datasets_scripts.sources import parse_json, read_text
from erc.datasets_scripts.tables import TABLE_SUFFIXES, dialogues_from_csv, read_table

__all__ = [
    "CORPORA",
    "TABLE_SUFFIXES",
    "Corpus",
    "dialogues_from_csv",
    "dialogues_from_records",
    "load_corpus",
    "parse_json",
    "parse_time",
    "read_corpus",
    "read_table",
    "read_text",
]
