import base64
import hashlib
import io
import random
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile
from matplotlib.colors import to_rgb
from scipy.spatial.distance import pdist
from test_reports import CLASSES, HOSTILE, UNREAD, dialogue, heard, turn

from erc.reports import clips, highlights
from erc.reports.colours import class_colours
from erc.reports.disagreements import raters_disagree
from erc.reports.page import render_page, write_page
from erc.reports.timeline import MAX_COLUMNS, Timeline

JOY, ANGER, UNSURE = (0.05, 0.9, 0.05), (0.1, 0.1, 0.8), (0.34, 0.33, 0.33)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.pieces = source, [], []
        self.feed(source)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem not in ("style", "script"):
            self.pieces.append(data)

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


@pytest.fixture
def page(tmp_path):
    def render(*dialogues, model_name="lab/model", **options):
        write_page(dialogues, tmp_path / "page.html", model_name=model_name, **options)
        return Page((tmp_path / "page.html").read_text(encoding="utf-8"))

    return render


@pytest.fixture
def tone(tmp_path):
    path = tmp_path / "private folder" / "tone.wav"
    path.parent.mkdir()
    soundfile.write(path, 0.3 * np.sin(2 * np.pi * 440 * np.arange(24000) / 8000), 8000)
    return str(path)


def test_page_tells_the_whole_conversation(page):
    voted = turn("Stop!", ANGER, labels=["anger", "bored", "anger"], agreement=0.75, start=83.5)
    shown = page(dialogue(turn("Great!", JOY), turn("Hm.", UNSURE, speaker="Ben"), voted, notes=["A note."]))
    for part in (
        "3 turns, predicted by lab/model. The model read the words, not the tone of voice.",
        "A note.",
        "Ana 2 turns",
        "most widely. Ben #2 Hm.",
        "Ana 1:23 Stop! joy → anger",
        "uncertainty 58% · agreement 75%",
        "Votes anger ×2bored ×1",
    ):
        assert part in shown.text


def test_page_refers_to_nothing_outside_itself(page):
    shown = page(*[dialogue(turn(p=JOY), turn(), turn(p=ANGER))] * 2)
    ids = shown.values("id")
    assert len(ids) == len(set(ids))
    assert set(shown.values("href")) - {f"#{name}" for name in ids} == {"data:,"}
    assert not re.search(r"https?:|url\(|@import| src=", shown.source)
    (script,) = re.findall(r"<script>(.*?)</script>", shown.source, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assert any(f"script-src 'sha256-{digest}'" in policy for policy in shown.values("content"))


def test_markup_stays_text(page):
    odd = f'"{HOSTILE}{{{{ 7 * 7 }}}}'
    turns = [turn(odd, p, [odd, "b", "c"], speaker=odd, labels=[odd]) for p in (UNSURE, JOY, UNSURE)]
    shown = page(dialogue(*turns, dialogue_id=odd, notes=[odd]), model_name="<img>")
    tags = [tag for tag, _ in shown.tags]
    assert (tags.count("script"), tags.count("img")) == (1, 0)
    assert r"\x1b[2J\x9b31m\u202e\ud800[bold]</script><img src=x>{{ 7 * 7 }}" in shown.text
    assert shown.source.replace("\n", "").isprintable()


def test_clips_are_embedded_compressed_and_paths_are_not(page, tone, tmp_path):
    turns = [
        turn(None, audio=tone, start=0.5, end=2.5),
        turn(audio=tone, start=1, end=1),
        turn(audio=tone + "x"),
    ]
    notes = [f"{tone} is mono.", "Skipped /private/other/x.wav, and/or 1/2 of it."]
    shown = page(
        dialogue(*turns, source=tone, dialogue_id=tone, notes=notes), model_name=str(tmp_path / "fold-1")
    )
    clip, _ = map(base64.b64decode, shown.values("data-mp3"))
    samples, rate = soundfile.read(io.BytesIO(clip))
    assert len(samples) / rate == pytest.approx(2, abs=0.15)
    assert abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(440, abs=2)
    assert len(clip) < 10_000
    assert "private" not in shown.source
    assert str(tmp_path) not in shown.source
    assert (
        "tone.wav is mono.Skipped x.wav, and/or 1/2 of it.The audio of 1 turn is not included" in shown.text
    )


def test_a_full_page_says_what_it_left_out(page, tone, monkeypatch):
    monkeypatch.setattr(clips, "MAX_EMBEDDED_BYTES", 100)
    shown = page(dialogue(*[turn(audio=tone)] * 3))
    assert len(shown.values("data-mp3")) == 1
    assert "2 turns is not included: the page has reached its size limit" in shown.text


def test_empty_and_tiny_inputs(page):
    assert "0 conversations" in page().text
    assert "No turns were found." in page(dialogue()).text
    lone = {name: value for name, value in turn().items() if name != "speaker"}
    assert "Unknown speaker 1 turn" in page(dialogue(), dialogue(lone)).text


def test_a_long_crowded_dialogue_keeps_every_turn_and_speaker(page):
    shown = page(dialogue(*(turn(speaker=index % 50) for index in range(500))))
    assert "42 more speakers" in shown.text
    assert "the strongest of up to 3 turns" in shown.text
    assert [tag for tag, _ in shown.tags].count("article") == 500
    assert len(shown.values("viewbox")) == 50 + 1


def test_timeline_stacks_probabilities_and_shows_each_columns_strongest_turn():
    values, strengths = np.array([[1, 0], [0.25, 0.75], [1, 0]]), np.array([0, 0.75, 0])
    assert Timeline(2).lane([1], values, strengths).paths == ["M1 100V75h0.9V100z", "M1 75V0h0.9V75z"]
    lane = Timeline(3 * MAX_COLUMNS).lane([0, 1, 2], values, strengths)
    assert (lane.paths, lane.stops) == (["M0 100V75h1V100z", "M0 75V0h1V75z"], [(0, 2, 75)])
    for turns in (1, 7, 9, 241, 10_000):
        assert Timeline(turns).width <= MAX_COLUMNS
        assert all(index < turns for _, index in Timeline(turns).ticks())


def test_shifts_follow_each_speaker_and_rank_by_probability_moved():
    turns = [
        turn(p=p, speaker=name) for name, p in zip("ABABAB", [UNSURE, JOY, ANGER, JOY, JOY, JOY], strict=True)
    ]
    assert highlights.shifts(turns) == {2: 0, 4: 2}
    assert highlights.largest_shifts(turns) == [4, 2]
    assert highlights.most_ambiguous(turns) == [0, 2]


def test_every_class_has_its_own_colour():
    colours = class_colours(["x", "Angry", "mad", *map(str, range(60))])
    assert len(set(colours.values())) == 63
    assert colours["Angry"] == class_colours(CLASSES)["anger"]


@pytest.mark.parametrize(
    "classes",
    [
        "neutral joy sadness fear anger surprise disgust",
        "neutral happy sad angry excited frustrated",
        "Neutral Joyful Peaceful Powerful Scared Mad Sad",
    ],
)
def test_a_corpus_classes_stay_apart_in_grey_and_for_deuteranopes(classes):
    encoded = np.array([to_rgb(colour) for colour in class_colours(classes.split()).values()])
    linear = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    lightness = 116 * np.cbrt(linear @ [0.2126, 0.7152, 0.0722]) - 16
    assert pdist(lightness[:, None]).min() > 8
    assert pdist(encoded @ [[0.299], [0.587], [0.114]]).min() > 0.08  # luma, which printers make grey by
    # Viénot, Brettel and Mollon (1999): a deuteranope sees red and green as one channel, beside blue.
    seen = np.cbrt(linear @ np.array([[0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]]).T)
    assert pdist(seen).min() > 0.1


def test_the_overview_ranks_an_outburst_above_a_call_that_is_gloomier_on_average(page):
    mild = dialogue(*[turn("Hm.", (0.7, 0, 0.3))] * 3, source="mild.txt", dialogue_id="mild")
    burst = dialogue(
        *[turn(p=(1, 0, 0))] * 60, turn("Stop!", ANGER, start=75), source="b.txt", dialogue_id="b"
    )
    shown = page(mild, burst)
    assert shown.text.index("Ana 1:15 Stop!") < shown.text.index("mild.txt")
    assert shown.values("href")[1:5] == ["#d1", "#d1-61", "#d2", "#d2-1"]
    assert "No turn by Ben was scored." in page(mild, burst, watch_speaker="Ben").text
    odd = dialogue(turn(classes="abc"))
    assert "not ranked" in page(odd, odd).text
    assert "the probability of c" in page(odd, odd, watch=["c"]).text


def test_files_of_the_same_name_keep_just_enough_of_their_folders(page):
    sources = [
        "/home/me/mon/call.wav",
        "/home/me/tue/call.wav",
        "/home/me/tue/call.wav",
        "/home/me/other.wav",
    ]
    shown = page(*(dialogue(turn(), source=source, dialogue_id=source) for source in sources))
    titles = re.findall(r"<summary><h2>(.*?)</h2>", shown.source)
    assert titles == ["mon/call.wav", "tue/call.wav", "tue/call.wav (2)", "other.wav"]
    assert "home" not in shown.source


def test_speakers_keep_their_lanes_from_call_to_call(page):
    shown = page(*(dialogue(*(turn(speaker=name) for name in order)) for order in ("YYZ", "ZZY", "AAZ")))
    lanes = re.findall(r'aria-label="Emotions of (\w)', shown.source)
    assert "".join(lanes) == "ZY" + "ZY" + "ZYA"


def test_words_and_tone_stand_side_by_side_and_an_unread_turn_has_no_scores(page):
    shown = page(dialogue(heard(JOY, ANGER), UNREAD, heard(ANGER, ANGER), turn(p=UNSURE)))
    assert "Words joy 90% Tone anger 80% Words and tone disagree" in shown.text
    assert "Words and tone disagree in 1 turn. The model did not read 1 turn" in shown.text
    assert "Sawubona Not read" in shown.text
    assert "Not read" in page(dialogue(UNREAD), dialogue(UNREAD)).text


@pytest.mark.parametrize(
    ("votes", "verdict"),
    [
        ("joy", False),
        ("Happy", False),
        ("anger joy", False),
        ("anger anger joy", True),
        ("bored", None),
        ("", None),
    ],
)
def test_raters_disagree_only_when_the_label_is_none_of_their_leading_ones(votes, verdict):
    assert raters_disagree(turn(p=JOY, labels=votes.split())) is verdict


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_turns_gets_a_page_with_all_of_them_and_no_dead_link(seed):
    chance = random.Random(seed)

    def some(*options):
        return chance.sample(options, chance.randint(1, len(options)))

    def any_dialogue():
        readings = some(turn(), turn(p=ANGER), turn(p=JOY), heard(JOY, ANGER), UNREAD)
        fields = {
            "speaker": some(None, "", 0, "Ana"),
            "text": some(None, "", "Hello."),
            "start": some(None, 0, 4000.5),
            "labels": some(None, [], ["joy", "anger"], ["bored"]),
        }
        turns = (
            chance.choice(readings) | {name: chance.choice(values) for name, values in fields.items()}
            for _ in range(chance.choice([0, 1, 2, 9]))
        )
        return dialogue(
            *turns, source=chance.choice([None, "a.csv"]), dialogue_id=chance.choice([None, 0, "a"])
        )

    dialogues = [any_dialogue() for _ in range(chance.randint(1, 4))]
    html = "".join(render_page(dialogues, model_name="model", watch_speaker=chance.choice([None, "Ana"])))
    assert html.count("<article") == sum(len(one["turns"]) for one in dialogues)
    assert set(re.findall(r'href="#(.*?)"', html)) <= set(re.findall(r'id="(.*?)"', html))
    assert "None" not in html
