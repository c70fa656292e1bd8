import json
import shlex
from pathlib import Path

import pytest
from hub_stand_in import READ_TOKEN, HubStandIn, Repo
from huggingface_hub import ModelCard, constants, snapshot_download
from test_card import record
from test_reports import results

from erc.cli import push
from erc.files import write_json
from erc.hub.cards import write_card
from erc.hub.repositories import check_access
from erc.model.errors_erc import ErcError
from erc.training.publishing import publish

REPO = "ana/model"
FOLDS = [("fold-1", 1, 0, 0.6), ("fold-2", 2, 0, 0.9), ("fold-1-seed-7", 1, 7, 0.6)]
PUBLIC_FILES = {
    "config.json",
    "model.safetensors",
    "modeling_erc.py",
    "tokenizer.json",
    "training.json",
    "README.md",
}
PRIVATE_FILES = [
    "predictions.jsonl",
    "training_args.bin",
    "run.json",
    "a.wav",
    "notes.txt",
    "old/model.safetensors",
]


@pytest.fixture
def hub():
    with HubStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "my run"
    for name, fold, seed, _ in FOLDS:
        config = {
            "id2label": {"0": "joy/fun"},
            "text_config": {"_name_or_path": "google-bert/bert-base-uncased"},
            "audio_config": {"_name_or_path": "../secret/encoder/", "origin": [f"{tmp_path}/secret/x"]},
        }
        write_json(folder / name / "config.json", config)
        write_json(folder / name / "training.json", record(fold=fold, seed=seed))
        write_card(folder / name, record(fold=fold, seed=seed))
        (folder / name / "old").mkdir()
        for file in ("model.safetensors", "modeling_erc.py", "tokenizer.json"):
            (folder / name / file).write_text(name)
        for file in PRIVATE_FILES:
            (folder / name / file).write_text("secret")
    folds = [{"folder": name, "fold": fold, "seed": seed, "wa": wa} for name, fold, seed, wa in FOLDS]
    write_json(folder / "results.json", results(*folds))
    write_json(folder / "run.json", {"data_dir": "/secret/corpus"})
    return folder


def test_folds_become_branches_and_main_is_the_first_not_the_best(hub, run):
    assert publish(run, REPO) == f"{hub.url}/{REPO}"
    weights = {name: files["model.safetensors"].decode() for name, files in hub.repos[REPO].branches.items()}
    assert weights == {"main": "fold-1"} | {name: name for name, *_ in FOLDS}
    assert Path(snapshot_download(REPO, revision="fold-2"), "model.safetensors").read_text() == "fold-2"


def test_only_the_model_is_uploaded_and_no_local_path(hub, run):
    publish(run, REPO)
    for branch, files in hub.repos[REPO].branches.items():
        assert set(files) - PUBLIC_FILES == {
            ".gitattributes",
            "erc-files.json",
            *(["results.json"] if branch == "main" else []),
        }
        assert set(files) > PUBLIC_FILES
        assert b"secret" not in b"".join(files.values())
        assert json.loads(files["config.json"]) == {
            "id2label": {"0": "joy/fun"},
            "text_config": {"_name_or_path": "google-bert/bert-base-uncased"},
            "audio_config": {"_name_or_path": "encoder", "origin": ["x"]},
        }


def test_cards_load_from_the_hub_and_keep_the_owners_edits(hub, run):
    with (run / "fold-1" / "README.md").open("a") as card:
        card.write("\nMy own remark.\n")
    publish(run, "model")
    cards = {
        name: ModelCard(files["README.md"].decode()).text for name, files in hub.repos[REPO].branches.items()
    }
    assert f'model="{REPO}", revision="fold-2"' in cards["fold-2"]
    for part in (
        f'model="{REPO}", trust',
        "70.00 ± 17.32",
        "| fold-1-seed-7 | 1 | 7 | 60.00 |",
        "My own remark.",
    ):
        assert part in cards["main"]


def test_a_second_push_clears_stale_model_files_only(hub, run):
    (run / "fold-1" / "model-00002.safetensors").write_text("old")
    publish(run, REPO)
    branches = hub.repos[REPO].branches
    owners = dict.fromkeys(("LICENSE", "handler.py", "app.py", "adapter.safetensors"), b"the owner's")
    branches["main"] |= owners
    (run / "fold-1" / "model-00002.safetensors").unlink()
    publish(run, REPO)
    assert not any("model-00002.safetensors" in files for files in branches.values())
    assert owners.items() <= branches["main"].items()


@pytest.mark.parametrize("failure", [True, "fold-2"])
def test_a_failed_second_push_leaves_no_branch_with_another_folds_weights(hub, run, failure):
    publish(run / "fold-1", REPO)
    folds = json.loads((run / "results.json").read_text())["folds"]
    write_json(run / "results.json", results(folds[1]))
    hub.fail = failure
    with pytest.raises(ErcError):
        publish(run, REPO)
    assert "model.safetensors" not in hub.repos[REPO].branches.get("fold-2", {})


def test_a_checkpoint_that_also_holds_a_run_is_not_published_in_its_place(hub, run):
    write_json(run / "config.json", {})
    with pytest.raises(ErcError, match="also holds a run"):
        publish(run, REPO)


def test_new_repositories_are_private_unless_asked_and_old_ones_stay(hub, run, capsys):
    hub.repos |= {"ana/open": Repo(private=False), "ana/closed": Repo(private=True)}
    for name, flags in {"new": [], "shared": ["--public"], "open": [], "closed": ["--public"]}.items():
        assert push.main([str(run / "fold-2"), "--hub_model_id", f"ana/{name}", *flags]) == 0
        assert capsys.readouterr().out == f"{hub.url}/ana/{name}\n"
    assert {name for name, repo in hub.repos.items() if repo.private} == {"ana/new", "ana/closed"}
    assert list(hub.repos["ana/new"].branches) == ["main"]
    assert hub.repos["ana/new"].branches["main"]["model.safetensors"] == b"fold-2"


def test_a_failed_upload_loses_nothing_and_names_the_command_that_finishes_it(hub, run):
    def contents():
        return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}

    before, hub.fail = contents(), "fold-2"
    with pytest.raises(ErcError, match="StorageFull") as raised:
        publish(run, REPO, private=False)
    assert contents() == before
    assert "config.json" not in hub.repos[REPO].branches["main"]

    hub.fail = False
    command = shlex.split(str(raised.value).partition("run: ")[2])
    assert command == ["erc", "push", str(run), "--hub_model_id", REPO, "--public"]
    push.main(command[2:])
    assert all("config.json" in files for files in hub.repos[REPO].branches.values())


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("results.json", None, "neither a finished run"),
        ("results.json", "{", "not valid JSON"),
        ("results.json", "[]", "does not list"),
        ("results.json", '{"folds": [{"folder": "../other"}]}', "does not list"),
        ("fold-2/model.safetensors", None, "fold-2 is not a whole checkpoint"),
    ],
)
def test_a_damaged_run_is_refused_before_anything_is_created(hub, run, file, content, message):
    (run / file).unlink()
    if content:
        (run / file).write_text(content)
    with pytest.raises(ErcError, match=message):
        publish(run, REPO)
    assert not hub.repos


@pytest.mark.parametrize(
    ("repo_id", "token", "message"),
    [
        ("a/b/c", None, "not a Hub model id"),
        (None, None, "not a Hub model id"),
        (REPO, "expired", "hf auth login"),
        (REPO, READ_TOKEN, "read-only"),
        ("ben/model", None, "under ana, lab"),
        ("press/model", None, "under ana, lab"),
        (REPO, "stand-in-lab", "under lab"),
        (REPO, "stand-in-one", "cannot create"),
    ],
)
def test_access_problems_are_found_early(hub, repo_id, token, message):
    with pytest.raises(ErcError, match=message):
        check_access(repo_id, token)


def test_checking_access_creates_nothing(hub):
    for repo_id in (REPO, "lab/model", "model"):
        check_access(repo_id, None)
    check_access("lab/model", "stand-in-lab")
    assert not hub.repos
    hub.repos["ana/granted"] = Repo(private=True)
    check_access("ana/granted", "stand-in-one")


def test_a_login_is_needed_only_where_the_hub_has_accounts(hub, run):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("HF_TOKEN")
        with pytest.raises(ErcError, match="hf auth login"):
            check_access(REPO, None)
        hub.has_accounts = False
        check_access(REPO, None)
        publish(run, REPO)
    assert "fold-2" in hub.repos[REPO].branches


def test_offline_mode_is_explained(hub):
    constants.HF_HUB_OFFLINE = True  # The stand-in restores it.
    with pytest.raises(ErcError, match="HF_HUB_OFFLINE"):
        check_access(REPO, None)
