"""Which dialogues must stay on one side of a split, and what two sides still have in common."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from erc.datasets_scripts.schema import Conventions, all_turns
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue

GROUPINGS = ("speaker", "dialogue")
LARGEST_GROUP = 0.8  # of the dialogues; past this share, too few are left to hold out

_ROLE = re.compile(
    "agent|advis[eo]r|assistant|bot|caller|callee|client|customer|doctor|guest|host|human|inbound|outbound|"
    "interviewee|interviewer|left|right|male|female|man|woman|moderator|operator|patient|rep|representative|"
    "student|support|system|teacher|therapist|unknown|user"
)
_NUMBERED = re.compile(r"(?:speaker|spk|s|channel|ch|person|participant)?[ _-]?(?:\d+|[a-z])")


def people_in(dialogues: Sequence[Dialogue], conventions: Conventions) -> list[set[str]]:
    """Each dialogue's speakers, without the names that stand for a role and not for a person.

    Names such as `A` or `speaker_1` are roles if the numbering starts again in each dialogue, which it does
    when there are no more such names than one dialogue has.
    """
    names = [
        {
            conventions.person(one, turn).strip().lower()
            for turn in one["turns"]
            if turn["speaker"] is not None
        }
        for one in dialogues
    ]
    numbered = [set(filter(_NUMBERED.fullmatch, own)) for own in names]
    roles = set().union(*numbered)
    if len(roles) > max(map(len, numbered), default=0):
        roles = set()
    return [{name for name in own - roles if not _ROLE.fullmatch(name)} for own in names]


def grouped(
    dialogues: Sequence[Dialogue], conventions: Conventions, group_by: str | None, parts: int, seed: int
) -> tuple[list[list[Dialogue]], str, list[str]]:
    """Groups of dialogues in a seeded order, what they are grouped by, and notes.

    Without `group_by`, recorded dialogues that name recurring people are grouped by speaker, provided that
    they can then be divided into `parts`.
    """
    if group_by not in (None, *GROUPINGS):
        raise ErcError(f"--group_by is {group_by!r}; choose from {', '.join(GROUPINGS)}")

    def rank(dialogue_id: str) -> bytes:
        """A hash is independent of the rows' order and of Python's version."""
        return hashlib.sha256(f"{seed}/{dialogue_id}".encode()).digest()

    notes = []
    if group_by == "speaker" or (group_by is None and any(turn["audio"] for turn in all_turns(dialogues))):
        people = people_in(dialogues, conventions)
        if group_by and not any(people):
            raise ErcError("--group_by speaker needs a speaker column that names people, not only roles")
        linked = _linked(dialogues, people)
        if len(linked) < len(dialogues):
            if len(linked) >= parts and max(map(len, linked)) <= LARGEST_GROUP * len(dialogues):
                linked.sort(key=lambda group: rank(min(one["dialogue_id"] for one in group)))
                return linked, "speaker", []
            cause = f"the same speakers link most dialogues, so they cannot form {parts} separate parts"
            if group_by:
                raise ErcError(f"--group_by speaker is impossible: {cause}")
            notes.append(f"The split is by dialogue, because {cause}. Scores will flatter new voices.")
    return [[one] for one in sorted(dialogues, key=lambda one: rank(one["dialogue_id"]))], "dialogue", notes


def held_out(groups: list[list[Dialogue]], size: int, spare: int) -> list[Dialogue]:
    """Remove groups from the end of `groups` until they hold `size` dialogues, leaving at least `spare`."""
    taken: list[Dialogue] = []
    while len(taken) < size and len(groups) > spare:
        room = (
            index for index in reversed(range(len(groups))) if len(taken) + len(groups[index]) <= 2 * size
        )
        index = next(room, None)
        if index is None and taken:
            break
        taken += groups.pop(min(range(len(groups)), key=lambda n: len(groups[n])) if index is None else index)
    return taken


def overlap(train: Sequence[Dialogue], test: Sequence[Dialogue], conventions: Conventions) -> dict[str, int]:
    """How many of the test data's people, and of its turns with text, also occur in training."""
    people = people_in([*train, *test], conventions)
    heard, tested = set().union(*people[: len(train)]), set().union(*people[len(train) :])
    read = {turn["text"] for turn in all_turns(train)}
    texts = Counter(turn["text"] in read for turn in all_turns(test) if turn["text"])
    return {
        "test_speakers": len(tested),
        "shared_speakers": len(tested & heard),
        "test_texts": texts.total(),
        "shared_texts": texts[True],
    }


def _linked(dialogues: Sequence[Dialogue], people: list[set[str]]) -> list[list[Dialogue]]:
    """Two dialogues are in one group if a chain of shared speakers joins them."""
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(range(len(dialogues)))
    first: dict[str, int] = {}
    for index, names in enumerate(people):
        for name in names:
            joined.merge(index, first.setdefault(name, index))
    return [[dialogues[index] for index in sorted(subset)] for subset in joined.subsets()]
