"""What clients send and get, for checking requests and for the OpenAPI docs."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from erc.model.arguments_erc import as_dialogue, as_turn
from erc.model.audio_decoding_erc import open_audio
from erc.model.errors_erc import ErcError
from erc.server.limits import MAX_CLIP_SECONDS, MAX_JSON_TURNS, MAX_NAME_CHARACTERS, MAX_TURN_CHARACTERS

Name = Annotated[str, Field(max_length=MAX_NAME_CHARACTERS)]
Seconds = Annotated[float, Field(ge=0, lt=1e12)]
Probability = Annotated[float, Field(ge=0, le=1)]
Scores = dict[str, Probability]


class _Turn(BaseModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]

    speaker: Name | int | None = None
    text: Annotated[str, Field(max_length=MAX_TURN_CHARACTERS)] | None = None
    start: Seconds | None = Field(None, description="In seconds. With a clip, within the clip.")
    end: Seconds | None = None
    labels: list[Name] | None = Field(None, description="Raters' votes, which the report compares.")

    @model_validator(mode="before")
    @classmethod
    def _names_no_file(cls, value: Any) -> Any:
        try:
            value = as_turn(value) if isinstance(value, str | Mapping) else value
        except TypeError:
            raise ValueError("the `text` of a message's parts must be strings") from None
        if isinstance(value, Mapping) and value.get("audio") is not None:
            raise ValueError(
                "`audio` cannot name a file or a URL here: send the file's bytes as `audio_base64`"
            )
        return value


class Turn(_Turn):
    """One utterance, with text, a clip or both. Other fields come back unchanged."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"speaker": "Ana", "text": "I got the job!"}]})

    audio_base64: str | None = Field(None, description=f"A sound file of up to {MAX_CLIP_SECONDS} s.")

    def for_the_model(self) -> Any:
        """Opens the clip, if there is one, so it belongs in a thread."""
        turn = self.model_dump(exclude_unset=True, exclude={"audio_base64", *_RESULTS})
        if self.audio_base64:
            try:
                turn["audio"] = {"bytes": base64.b64decode(self.audio_base64)}
            except ValueError as error:
                raise ErcError(f"audio_base64 is not base64: {error}") from None
            with open_audio(turn["audio"]) as source:
                if source.frames > MAX_CLIP_SECONDS * source.rate:
                    raise ErcError(f"the limit for a turn's clip is {MAX_CLIP_SECONDS} s; upload longer ones")
        return turn


class PredictedTurn(_Turn):
    """The turn's own fields, and the prediction."""

    label: str | None = Field(description="Null if the model could read nothing of the turn.")
    scores: Scores
    entropy: Annotated[float, Field(ge=0, lt=100)]
    agreement: Probability | None = None
    modalities: list[Literal["text", "audio"]]
    text_scores: Scores | None = Field(None, description="From the words alone, if there was audio too.")
    audio_scores: Scores | None = Field(None, description="From the tone alone, if there was text too.")

    def checked(self, labels: list[str]) -> Any:
        readings = [self.scores, *filter(None, (self.text_scores, self.audio_scores))]
        if self.label not in (None, *labels) or any(scores.keys() != set(labels) for scores in readings):
            raise ErcError(f"the turn was not predicted by this model, whose labels are {', '.join(labels)}")
        return self.model_dump(exclude_unset=True) | {"modalities": list(dict.fromkeys(self.modalities))}


_RESULTS = PredictedTurn.model_fields.keys() - _Turn.model_fields.keys()


class Conversation(BaseModel):
    dialogue_id: Name | int | None = None
    turns: list[Turn] = Field(max_length=MAX_JSON_TURNS, fail_fast=True)

    @model_validator(mode="before")
    @classmethod
    def _as_the_pipeline_takes_it(cls, value: Any) -> Any:
        """Also a bare list, or `messages`, of which a system's and a tool's are not turns."""
        value = {"turns": value} if isinstance(value, list) else value
        if isinstance(value, dict) and isinstance(turns := value.get("turns", value.get("messages")), list):
            value = value | {"turns": turns}
            with suppress(TypeError):  # The turn's own check says where.
                return as_dialogue(value) if len(turns) <= MAX_JSON_TURNS else value
        return value


class PredictedConversation(BaseModel):
    dialogue_id: Name | int | None = None
    turns: list[PredictedTurn] = Field(max_length=MAX_JSON_TURNS, fail_fast=True)


class PredictedFile(BaseModel):
    dialogues: list[PredictedConversation] = Field(description="Each also has its `source` and `notes`.")


class Summaries(BaseModel):
    summaries: list[dict[str, Any]] = Field(description="The rows of `erc.summarize`, most urgent first.")


class Started(BaseModel):
    id: str
    idle_seconds: float = Field(description="It is ended after this long without a turn.")


class Health(BaseModel):
    status: Literal["loading", "ready", "failed"]
    model: str
    labels: list[str]
    needs_token: bool
    max_upload_mb: float


class Error(BaseModel):
    error: str = Field(description="The cause.")


class Output(BaseModel):
    """The query that says what to answer with."""

    model_config = ConfigDict(extra="forbid")

    per: Literal["turn", "speaker", "dialogue"] = Field("turn", description="Turns, or their summaries.")
    format: Literal["json", "html"] = Field("json", description="`html` is the report.")
    watch: list[Name] = Field(
        [], description="The labels that call for a review. By default, the negative ones."
    )
    watch_speaker: Name | None = Field(None, description="Whose turns count towards a review.")


class _Speech(BaseModel):
    model_config = ConfigDict(extra="forbid")

    language: Name | None = Field(None, description="Of the speech, such as `en`. By default it is detected.")
    speakers: list[Name] = Field([], description="Names for the channels, or for the voices as they appear.")
    num_speakers: int | None = None

    def speech_options(self) -> dict[str, Any]:
        speakers = list(filter(None, self.speakers)) or None  # a form sends an empty field as ""
        return {"language": self.language, "speakers": speakers, "num_speakers": self.num_speakers}


class Upload(_Speech):
    file: UploadFile = Field(description="Any file that `erc predict` reads. Its name gives its format.")
    audio: UploadFile | None = Field(None, description="The recording that a timed transcript belongs to.")
    rttm: UploadFile | None = Field(None, description="Who spoke when, from your own diarizer.")
    encoding: Name = Field("utf-8", description="That of a text file.")
    column: list[Name] = Field([], description="Which column holds a field, such as `text=body`.")


class LiveAudio(_Speech):
    """The query of the WebSocket."""

    sampling_rate: int
    channels: int = 1
    encoding: Name = "s16le"
