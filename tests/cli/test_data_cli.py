import json
import os
import subprocess
import sys

import pytest
from corpus_fixtures import private_cache, write_iemocap  # noqa: F401
from datasets import load_dataset

from erc.cli.data import main
from erc.datasets_scripts import read_corpus
from erc.model.errors_erc import ErcError


@pytest.fixture(scope="module")
def iemocap(tmp_path_factory):
    return write_iemocap(tmp_path_factory.mktemp("iemocap"), sessions=(1, 2))


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("dialogue_id,text,labels\n1,a,sad\n2,b,\x1bcglad\n3,c,sad\n")
    return path


def export(name, source, folder):
    return main(["export", "--corpus", name, "--data_dir", str(source), "--output_dir", str(folder)])


def rows(splits):
    return {name: split.to_list() for name, split in splits.items()}


def test_stats_as_json(iemocap, capsys):
    assert main(["stats", "--corpus", "iemocap", "--data_dir", str(iemocap), "--json"]) == 0
    output = capsys.readouterr()
    stats = json.loads(output.out)
    assert [stats[key] for key in ("dialogues", "turns", "votes", "no_majority")] == [6, 48, 174, 8]
    assert (stats["classes"]["angry"], stats["class_votes"]["disgusted"]) == (6, 6)
    assert stats["splits"]["session2"]["turns"] == 24
    assert "left out: 18" in output.err


def test_stats_table_prints_no_control_codes(table, capsys):
    main(["stats", "--data_dir", str(table)])
    output = capsys.readouterr().out
    lines = [line.split() for line in output.splitlines()]
    assert lines[0] == ["table", "train", "validation", "test", "all"]
    assert ["turns", "1", "1", "1", "3"] in lines
    assert "glad" in output and "\x1b" not in output


@pytest.mark.parametrize("name", ["iemocap", "table"])
def test_export_round_trip(name, request, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    source = request.getfixturevalue(name)
    assert export(name, source, tmp_path / "out") == 0
    original, again = read_corpus(name, source), read_corpus("table", tmp_path / "out")
    assert rows(load_dataset(str(tmp_path / "out"))) == rows(again.splits) == rows(original.splits)
    for field in ("name", "classes", "panel", "digest", "credit", "licence"):
        assert getattr(again, field) == getattr(original, field)


def test_export_replaces_only_an_export(iemocap, table, tmp_path):
    export("iemocap", iemocap, tmp_path / "out")
    assert list(read_corpus("table", tmp_path / "out", sessions=[2]).splits) == ["session2"]
    export("table", table, tmp_path / "out")
    assert list(read_corpus("table", tmp_path / "out").splits) == ["train", "validation", "test"]
    with pytest.raises(ErcError, match="new or empty --output_dir"):
        export("table", table, tmp_path)


def test_a_newer_export_is_refused(table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("erc.datasets_scripts.exports.FORMAT_VERSION", 2)
        export("table", table, tmp_path / "out")
    with pytest.raises(ErcError, match=r"export format 2.*upgrade erc"):
        read_corpus("table", tmp_path / "out")


def test_two_processes_share_a_cache_and_imports_stay_light(table, tmp_path):
    code = f"""
import sys
from erc.cli.data import main
from erc.datasets_scripts import read_corpus
main(["stats", "--data_dir", {str(table)!r}])
assert not {{"datasets", "pandas", "pyarrow", "openpyxl"}} & set(sys.modules)
print(read_corpus("table", {str(table)!r}).splits["test"].to_list())
assert "torch" not in sys.modules
"""
    env = {**os.environ, "HF_DATASETS_CACHE": str(tmp_path / "cache")}
    runs = [subprocess.Popen([sys.executable, "-c", code], env=env, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0]
    assert first == second and b"dialogue_id" in first
    assert len(list((tmp_path / "cache" / "erc").iterdir())) == 3
