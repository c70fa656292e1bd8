"""The manual's examples run, its commands parse and its links lead somewhere."""

import argparse
import re
import shlex
import shutil
from pathlib import Path

import pytest

from erc.cli import main, train

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```(?:{language})\n(.*?)^```", page.read_text(encoding="utf-8"))


def commands():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh|bash")
        for line in block.replace("\\\n", " ").splitlines()
    ]
    added = re.findall(
        r"\| `(--[^`]*)` \|$", (ROOT / "docs/papers.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    lines += [f"erc train --data_dir D --output_dir O {flags}" for flags in added]
    lines = [re.sub(r"^accelerate .* train\.py", "erc train", line) for line in lines]
    return [shlex.split(line.split(" > ")[0], comments=True)[1:] for line in lines if line.startswith("erc ")]


@pytest.fixture
def in_a_checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, in_a_checkout, capsys):
    before = set(Path().iterdir())
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out or set(Path().iterdir()) > before


def test_commands_parse(monkeypatch):
    class Parsed(BaseException):
        pass

    parse = argparse.ArgumentParser.parse_known_args

    def stop_after_parsing(parser, *arguments):
        parsed, unknown = parse(parser, *arguments)
        if hasattr(parsed, "verb") or not hasattr(parsed, "data_dir") + hasattr(parsed, "model") + hasattr(
            parsed, "hub_model_id"
        ):
            return parsed, unknown
        raise Parsed(unknown)

    assert len(commands()) > 30
    for command in commands():
        with monkeypatch.context() as patch, pytest.raises(Parsed) as stopped:
            patch.setattr(argparse.ArgumentParser, "parse_known_args", stop_after_parsing)
            main(command)
        if unknown := stopped.value.args[0]:
            assert command[0] == "train" and train._training_arguments(unknown), command


def test_the_readme_shows_the_demos_real_output(in_a_checkout, capsys):
    assert main(["predict", "examples/conversation.txt", "--dtype", "float32", "--device", "cpu"]) == 0
    assert capsys.readouterr().out.split() == blocks(ROOT / "README.md", "text")[0].split()


def test_the_starter_model_trains_on_the_example_table(in_a_checkout, capsys):
    assert (
        main(
            shlex.split("train --data_dir examples/turns.csv --model starter --max_steps 1 --output_dir run")
        )
        == 0
    )
    assert main(["predict", "examples/conversation.txt", "--model", "run/fold-1", "--format", "csv"]) == 0
    assert "p_calm,p_pleased,p_upset" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
