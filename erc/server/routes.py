"""The HTTP API."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import HTMLResponse

from erc.model.errors_erc import located
from erc.model.turns_erc import Dialogue
from erc.reports.captions import field
from erc.reports.page import render_page
from erc.reports.summaries import Watch, summarize
from erc.server import schemas
from erc.server.errors import as_json
from erc.server.service import Service, Shared
from erc.server.uploads import saved, without_paths

Output = Annotated[schemas.Output, Query()]

router = APIRouter(prefix="/v1", responses={"4XX": {"model": schemas.Error}, 503: {"model": schemas.Error}})
_OR_REPORT: Any = {200: {"content": {"text/html": {}}}}
_CLIENT_LEFT = 499


@router.post(
    "/predict", response_model=schemas.PredictedConversation | schemas.Summaries, responses=_OR_REPORT
)
async def predict(
    conversation: schemas.Conversation, output: Output, request: Request, service: Shared
) -> Response:
    """Predict every turn of one conversation."""

    def prepared() -> list[Any]:
        turns = []
        for number, turn in enumerate(conversation.turns, 1):
            with located(f"turn {number}"):
                turns.append(turn.for_the_model())
        return turns

    async def work() -> Response:
        dialogues = [{"dialogue_id": conversation.dialogue_id, "turns": await asyncio.to_thread(prepared)}]
        return await _predicted(dialogues, output, service, is_file=False)

    return await _while_connected(request, work())


@router.post("/files", response_model=schemas.PredictedFile | schemas.Summaries, responses=_OR_REPORT)
async def upload(
    form: Annotated[schemas.Upload, Form(media_type="multipart/form-data")],
    output: Output,
    request: Request,
    service: Shared,
) -> Response:
    """Predict the conversations in a table, a transcript or a recording. The file is then deleted."""

    async def work() -> Response:
        pipeline = await service.engine.pipeline()
        _watch(output, pipeline.labels)  # a mistake shows now, and not after the transcription
        options: dict[str, Any] = form.speech_options() | {
            "encoding": form.encoding,
            "columns": list(filter(None, form.column)),
            "asr_model": service.asr_model,
            "transcribe": "text" in pipeline.model.config.modalities,
            "device": str(pipeline.device),
            "dtype": str(pipeline.compute_dtype).removeprefix("torch."),
        }
        files = {"path": form.file, "audio": form.audio, "rttm": form.rttm}
        async with saved({part: file for part, file in files.items() if file}) as paths:
            dialogues = await service.readers.read(**paths, **options)
            for dialogue in dialogues:
                dialogue["source"] = without_paths(dialogue["source"], paths)
                dialogue["notes"] = [without_paths(note, paths) for note in dialogue["notes"]]
            return await _predicted(dialogues, output, service, is_file=True)

    return await _while_connected(request, work())


@router.post("/conversations", status_code=201, response_model=schemas.Started)
async def start_conversation(service: Shared) -> Response:
    """Start a conversation, to be pushed to turn by turn."""
    name = await service.conversations.start()
    return as_json({"id": name, "idle_seconds": service.limits.idle_seconds}, 201)


@router.post("/conversations/{id}/turns", response_model=schemas.PredictedTurn)
async def push_turn(id: str, turn: schemas.Turn, service: Shared) -> Response:
    """Predict the next turn. One that is refused leaves the conversation as it was."""
    given = await asyncio.to_thread(turn.for_the_model) if turn.audio_base64 else turn.for_the_model()
    return as_json(_public(await service.conversations.push(id, given)))


@router.delete("/conversations/{id}", status_code=204)
async def end_conversation(id: str, service: Shared) -> Response:
    """End a conversation, and forget it."""
    service.conversations.end(id)
    return Response(status_code=204)


@router.post("/review", response_model=schemas.Summaries, responses=_OR_REPORT)
async def review(conversation: schemas.PredictedConversation, output: Output, service: Shared) -> Response:
    """Summarise turns that were predicted earlier, such as a live conversation's, or make their report."""
    labels = (await service.engine.pipeline()).labels
    dialogue = {
        "dialogue_id": conversation.dialogue_id,
        "turns": [turn.checked(labels) for turn in conversation.turns],
    }
    output.per = "dialogue" if output.per == "turn" else output.per
    return await asyncio.to_thread(_answer, [dialogue], output, service.model_name, is_file=False)


def _watch(output: schemas.Output, labels: Sequence[str]) -> Watch:
    watch = Watch.among(labels, output.watch, output.watch_speaker)
    if output.per != "turn" and output.format == "json":
        watch.check_labels(labels)
    return watch


async def _predicted(
    dialogues: list[Dialogue], output: schemas.Output, service: Service, is_file: bool
) -> Response:
    watch = _watch(output, (await service.engine.pipeline()).labels)
    watch.check_speaker(field(turn, "speaker") for dialogue in dialogues for turn in dialogue["turns"])
    dialogues = await service.engine.predict(dialogues)
    return await asyncio.to_thread(_answer, dialogues, output, service.model_name, is_file)


def _answer(dialogues: list[Dialogue], output: schemas.Output, model_name: str, is_file: bool) -> Response:
    watch: dict[str, Any] = {"watch": output.watch, "watch_speaker": output.watch_speaker}
    if output.format == "html":
        return HTMLResponse("".join(render_page(dialogues, model_name=model_name, **watch)))
    if output.per != "turn":
        return as_json({"summaries": summarize(dialogues, output.per, **watch)})
    public = [{**dialogue, "turns": list(map(_public, dialogue["turns"]))} for dialogue in dialogues]
    return as_json({"dialogues": public} if is_file else public[0])


def _public(turn: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in turn.items() if name != "audio"}


async def _while_connected(request: Request, work: Coroutine[Any, Any, Response]) -> Response:
    """The response of `work`, which is stopped if the client leaves. The request's body has been read."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        working.cancel()
        await asyncio.wait([working])  # until it has deleted its files
    return Response(status_code=_CLIENT_LEFT) if working.cancelled() else working.result()
