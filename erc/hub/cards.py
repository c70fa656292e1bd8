"""The model card that is saved with every checkpoint, and what publishing adds to it."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from erc.files import atomic
from erc.reports.grid import markdown_grid
from erc.reports.results import (
    SCORE_NAMES,
    class_rows,
    figure,
    overlap_sentence,
    results_caption,
    results_rows,
    score_rows,
)
from erc.reports.text import markdown_text, printable

Record = Mapping[str, Any]

_LOCAL_MODEL = 'model="path/to/this/folder"'
_READS = {"text": "the words", "audio": "the voice"}
_EXAMPLE_TURNS = [("Ana", "I got the job!", "ana.wav"), ("Ben", "No way! That is wonderful.", "ben.wav")]
_LIMITS = """\
- The labels are the emotion that annotators **perceived, not what the speaker felt**. Annotators often
  disagree, so read the whole distribution and not only its top class.
- The scores hold for data like the training data. Most public corpora are acted or scripted English;
  expect less from other languages, accents, ages, settings and microphones, and measure it on your own.
- The model can repeat the biases of its encoders and its annotators. Do not use it to make decisions about
  a person, such as in hiring, education, health or policing."""


def write_card(folder: str | Path, record: Record) -> None:
    """Write `README.md` from a fold's `training.json` record."""
    with atomic(Path(folder) / "README.md") as temporary:
        temporary.write_text(card_text(record), encoding="utf-8")


def card_text(record: Record) -> str:
    blocks = [
        f"---\n{_metadata(record).to_yaml()}\n---",
        *_introduction(record),
        *_usage(record),
        *_scores(record),
        "## Training data",
        *map(_data, [record["corpus"], *record.get("also", ())]),
        "The data is not included. Its terms and those of the encoders may restrict the use of this model.",
        "## Limits",
        _LIMITS,
        *_settings(record),
    ]
    return "\n\n".join(blocks) + "\n"


def card_on_hub(card: str, repo_id: str, branch: str) -> str:
    """`card`, edited by its owner or not, with an example that loads from the Hub."""
    revision = "" if branch == "main" else f', revision="{branch}"'
    return card.replace(_LOCAL_MODEL, f'model="{repo_id}"{revision}')


def card_of_run(card: str, results: Record) -> str:
    """The first fold's `card`, with the whole run's scores and its branches ahead of the fold's own."""
    folds = results["folds"]
    headline = [key for key in ("wa", "weighted_f1") if all(key in fold for fold in folds)]
    branches = [["Branch", "Fold", "Seed", *(f"{SCORE_NAMES[key]}, %" for key in headline)]] + [
        [fold["folder"], str(fold["fold"]), str(fold["seed"]), *(figure(key, fold[key]) for key in headline)]
        for fold in folds
    ]
    blocks = [
        "## The whole run",
        f"{results_caption(results)}.",
        markdown_grid(results_rows(results)),
        f"Each checkpoint is a branch, loaded with `revision=`. `main` is a copy of `{folds[0]['folder']}`,"
        " because it is the first: it was not chosen for its test score.",
        markdown_grid(branches),
    ]
    before, heading, after = card.partition("\n## Scores")
    return f"{before}\n" + "\n\n".join(blocks) + f"\n{heading}{after}"


def _listed(names: Iterable[object]) -> str:
    return ", ".join(map(markdown_text, names))


def _title(record: Record) -> str:
    return printable(f"erc {record['recipe']} on {record['corpus']['name']}")


def _metadata(record: Record) -> ModelCardData:
    corpus = printable(record["corpus"]["name"])
    task = "text-classification" if "text" in record["modalities"] else "audio-classification"
    results = [
        EvalResult(
            task_type=task,
            task_name="Emotion recognition in conversation",
            dataset_type=re.sub(r"[^a-z0-9]+", "-", corpus.lower()).strip("-") or "custom",
            dataset_name=corpus,
            dataset_split="test",
            metric_type=key,
            metric_name=name,
            metric_value=round(record["scores"][key], 4),
        )
        for key, name in SCORE_NAMES.items()
        if key in (record.get("scores") or {})
    ]
    # An encoder from a local folder is recorded by its bare name, which the Hub would reject here.
    on_hub = [name for name in record["encoders"].values() if re.fullmatch(r"[\w.-]+/[\w.-]+", name or "")]
    return ModelCardData(
        library_name="transformers",
        tags=["erc", "emotion-recognition", "conversation", "custom_code", *record["modalities"]],
        pipeline_tag=task,
        base_model=on_hub or None,
        base_model_relation="finetune" if on_hub else None,
        model_name=_title(record),
        eval_results=results or None,
    )


def _introduction(record: Record) -> list[str]:
    reads = " and ".join(_READS[name] for name in record["modalities"])
    blocks = [
        f"# {markdown_text(_title(record))}",
        f"Emotion recognition in conversation. From {reads}, this model gives each turn of a dialogue a"
        f" probability for each label: {_listed(record['labels'])}.",
    ]
    if record["causal"]:
        blocks.append(
            "It is causal: no prediction depends on a later turn, so it can follow a live conversation."
        )
    else:
        blocks.append(
            "> **Two-sided context.** A prediction also depends on later turns. The model cannot follow a"
            " live conversation, and its scores are not comparable with those of causal models."
        )
    if record["anonymous"]:
        blocks.append(
            "It is anonymous: it never reads a speaker's name, so renaming speakers changes nothing."
        )
    else:
        blocks.append(
            "> **Real speaker names.** The model reads speakers' names, and may have learnt who tends to"
            " show what. Renaming a speaker changes its predictions, and new speakers may score lower."
        )
    if "audio" not in record["modalities"]:
        blocks.append("It reads words, not tone of voice.")
    return blocks


def _usage(record: Record) -> list[str]:
    turns = []
    for speaker, text, audio in _EXAMPLE_TURNS:
        inputs = {"text": text, "audio": audio}
        fields = "".join(f', "{name}": "{inputs[name]}"' for name in record["modalities"])
        turns.append(f'    {{"speaker": "{speaker}"{fields}}},')
    code = [
        "from transformers import pipeline",
        "",
        f'pipe = pipeline("emotion-in-conversation", {_LOCAL_MODEL}, trust_remote_code=True)',
        "turns = [",
        *turns,
        "]",
        'for turn in pipe({"turns": turns}):',
        '    print(turn["speaker"], turn["label"], turn["scores"], turn["entropy"])',
    ]
    libraries = "torch transformers" + (" soundfile soxr" if "audio" in record["modalities"] else "")
    return [
        "## Usage",
        f"The model's code comes with it, and needs only `pip install {libraries}`. It was tested with"
        f" {_listed(f'{name} {version}' for name, version in record['versions'].items() if name != 'erc')}.",
        "\n".join(["```python", *code, "```"]),
    ]


def _scores(record: Record) -> list[str]:
    splits = {"Test": record.get("scores"), "Validation": record.get("validation")}
    columns = {name: scores for name, scores in splits.items() if scores}
    if not columns:
        return []
    blocks = [
        "## Scores",
        f"This checkpoint alone: fold {record['fold']}, seed {record['seed']}.",
        markdown_grid(score_rows(columns)),
        "WA is accuracy and UA the mean recall of the classes. Lower is better for KL and ECE.",
    ]
    if any("intervals" in scores for scores in columns.values()):
        blocks[-1] += " Brackets hold 95% bootstrap intervals."
    if "overlap" in record:
        blocks[-1] += f" {overlap_sentence(record['overlap'])}"
    if any("aupr_chance" in scores for scores in columns.values()):
        blocks[-1] += " AUPR is the average precision at finding the turns on which annotators agree."
    test = columns.get("Test", {})
    if "confusion" in test and len(test["confusion"]) == len(record["labels"]):
        blocks += ["On test, by class:", markdown_grid(class_rows(test, record["labels"]))]
    return blocks


def _data(corpus: Record) -> str:
    facts = {
        "Corpus": corpus["name"],
        "Credit": corpus.get("credit") or "not stated",
        "Licence": corpus.get("licence") or "not stated",
        "Dialogues": ", ".join(f"{count:,} {split}" for split, count in corpus["dialogues"].items()),
    }
    return "\n".join(f"- **{name}:** {markdown_text(value)}" for name, value in facts.items())


def _settings(record: Record) -> list[str]:
    encoders = {f"{name} encoder": encoder for name, encoder in record["encoders"].items() if encoder}
    settings = {"recipe": record["recipe"], **encoders, **record["settings"]}
    rows = [[name, str(value)] for name, value in settings.items() if value is not None]
    versions = _listed(f"{name} {version}" for name, version in record["versions"].items())
    return [
        "## Settings",
        markdown_grid([["Setting", "Value"], *rows]),
        f"Checkpoint format {record['format_version']}. Trained with {versions}.",
    ]
