"""One self-contained HTML page for any number of predicted dialogues."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from erc.files import atomic
from erc.model.turns_erc import Dialogue
from erc.reports import captions, views
from erc.reports.colours import class_colours
from erc.reports.summaries import Watch
from erc.reports.text import printable_lines, shortened
from erc.reports.titles import model_title


def write_page(
    dialogues: Iterable[Dialogue],
    path: str | Path,
    *,
    model_name: str,
    watch: str | Iterable[str] | None = None,
    watch_speaker: str | None = None,
) -> None:
    """Write the report to `path`. `watch` and `watch_speaker` rank the dialogues, as for `erc.summarize`."""
    page = render_page(dialogues, model_name=model_name, watch=watch, watch_speaker=watch_speaker)
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(page)


def render_page(
    dialogues: Iterable[Dialogue],
    *,
    model_name: str,
    watch: str | Iterable[str] | None = None,
    watch_speaker: str | None = None,
) -> Iterator[str]:
    """The report, in pieces. It makes no request when opened, and gives away no path."""
    dialogues = list(dialogues)
    turns = [turn for dialogue in dialogues for turn in dialogue["turns"]]
    classes = captions.labels_of(turns)
    watched = Watch.among(classes, watch, watch_speaker)
    overview = views.overview(dialogues, watched)
    script = resource("erc.reports", "page.js")
    return (
        _environment()
        .get_template("page.html")
        .generate(
            title=overview[0]["title"]
            if len(overview) == 1
            else captions.counted(len(overview), "conversation"),
            model_name=model_title(str(model_name)),
            what_was_read=captions.what_was_read(turns),
            has_agreement=any(turn.get("agreement") is not None for turn in turns),
            turn_count=len(turns),
            counts=sum((view["counts"] for view in overview), Counter()),
            watch=watched,
            overview=overview,
            dialogues=views.details(overview, classes, watched),
            colours=class_colours(classes),
            style_of={name: f"c{index}" for index, name in enumerate(classes)},
            style=Markup(resource("erc.reports", "page.css")),
            script=Markup(script),
            script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        )
    )


def resource(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("erc.reports", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_harmless,
    )
    environment.globals["captions"] = captions
    environment.filters |= {"percent": "{:.0%}".format, "shortened": shortened, "tally": Counter}
    return environment


def _harmless(value: Any) -> Any:
    return printable_lines(value) if type(value) is str and not value.isprintable() else value
