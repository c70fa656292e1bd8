"""The flags that say how to read the user's text files, shared by every verb that reads one."""

from typing import Any

from erc.inputs.columns import FIELDS


def add_file_flags(parser: Any) -> None:
    parser.add_argument(
        "--encoding", default="utf-8", help="the encoding of text files (default: %(default)s)"
    )
    parser.add_argument(
        "--column",
        action="append",
        metavar="FIELD=NAME",
        help=f"the table's column that holds a field, such as text=body; repeat it for others: "
        f"{', '.join(FIELDS)}",
    )
