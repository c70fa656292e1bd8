"""One reader for each corpus, all ending in one schema, and the splitting of users' tables.

Importing this package is cheap: `datasets`, pyarrow and openpyxl are imported by the calls that need them.
"""

from erc.datasets_scripts.corpus import CORPORA, Corpus, load_corpus, read_corpus

__all__ = ["CORPORA", "Corpus", "load_corpus", "read_corpus"]
