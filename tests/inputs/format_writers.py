"""A conversation as each product would save it. A turn is (speaker, text, start, end), in milliseconds."""

import csv
import html
import io
import json
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import pyarrow
import pyarrow.parquet

WRITERS = {}  # by file name: the writer, the step of its times in milliseconds, and whether names survive


def writes(name, step=None, names=True):
    def register(writer):
        WRITERS[name] = writer, step, names
        return writer

    return register


def clock(ms, mark="."):
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{mark}{ms % 1000:03}"


def short(ms):
    return f"{ms // 60_000}:{ms // 1000 % 60:02}"


def stamp(ms):
    return f"2026-05-03T{clock(ms)}Z"


def voices(turns):
    return {name: number for number, name in enumerate(dict.fromkeys(turn[0] for turn in turns))}


def words(turns):
    """Each word with its speaker's number and its times."""
    for name, text, start, end in turns:
        step = (end - start) // len(text.split())
        for n, word in enumerate(text.split()):
            yield voices(turns)[name], word, start + n * step, start + (n + 1) * step


def records(turns):
    return [{"speaker": n, "text": t, "start": s / 1000, "end": e / 1000} for n, t, s, e in turns]


def delimited(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n", **dialect).writerows(rows)
    return file.getvalue()


for suffix, delimiter in {"comma.csv": ",", "semicolon.csv": ";", "tab.tsv": "\t", "bar.txt": "|"}.items():
    writes(suffix, 1)(
        lambda turns, delimiter=delimiter: delimited(
            [["Export"], ["Author", "Body", "Start (s)"], *((n, t, clock(s, ",")) for n, t, s, _ in turns)],
            delimiter=delimiter,
        )
    )
writes("turns.json", 1)(records)
writes("turns.jsonl", 1)(lambda turns: "".join(json.dumps(one) + "\n" for one in records(turns)))
writes("reversed.json", 1)(lambda turns: records(turns)[::-1])
writes("lists.json")(lambda turns: [{"speaker": [t[0] for t in turns], "utterance": [t[1] for t in turns]}])
writes("lists.csv")(
    lambda turns: delimited([["speakers", "dialog"], [[t[0] for t in turns], [t[1] for t in turns]]])
)
writes("whisperx.json", 1)(lambda turns: {"segments": records(turns), "language": "en"})


@writes("turns.parquet", 1)
def parquet(turns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records(turns)), file)
    return file.getvalue()


@writes("turns.xlsx", 1)
def workbook(turns):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["speaker", "text", "start_ms"], *(turn[:3] for turn in turns)]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def lines(name, template, step=None, head="", foot=""):
    def write(turns):
        filled = (
            template.format(
                n=n, name=name, text=text, short=short(s), clock=clock(s)[:8], start=clock(s), end=clock(e),
                srt=f"{clock(s, ',')} --> {clock(e, ',')}", markup=html.escape(text), s=s / 1000, e=e / 1000,
                teams=f"0:{s // 60_000}:{s // 1000 % 60}.{s % 1000:03} --> 0:{e // 60_000}:{e // 1000 % 60}.{e % 1000:03}",  # noqa: E501
            )
            for n, (name, text, s, e) in enumerate(turns, 1)
        )  # fmt: skip
        return head + "".join(filled) + foot

    return writes(name, step)(write)


lines("plain.txt", "{name}: {text}\n", head="Transcript\nDate: 3 May\n\n")
lines("bullets.md", "* **{name}:** {text}\n")
lines("numbered.txt", "{n}) {name}: {text}\n")
lines("timed.txt", "[{start}] {name}: {text}\n", 1)
lines("times-of-day.txt", "{name} (9:41 p.m.): {text}\n")
lines("isolates.txt", "\u2068{name}\u2069: \u202a{text}\u202c\n")
lines("subtitles.srt", "{n}\n{srt}\n{name}: {text}\n\n", 1)
lines("teams.vtt", "a-{n}\n{start}\t-->\t{end}\n<v {name}>{markup}</v>\n\n", 1, "WEBVTT\n\n")
lines("zoom.vtt", "{n}\n{start} --> {end}\n{name}: {markup}\n\n", 1, "WEBVTT\n\n")
lines("teams-old.txt", "{teams}\n{name}\n{text}\n", 1)
lines("otter.txt", "{name}  {short}  \n{text}\n\n", 1000, foot="Transcribed by https://otter.ai\n")
teams = lines("teams.txt", "{name}   {short}\n{text}\n\n", 1000, "Stand-up\n3 May 2026, 09:00am\n12s\n\n")
lines("rev.txt", "{name} ({clock}):\n{text}\n\n", 1000)
lines(
    "meet.txt",
    "{clock}\n\n{name}: {text}\n\n",
    1000,
    "Call - Transcript\n",
    "Meeting ended after 01:00:00 👋",
)
lines("teams-copied.txt", "{name}\n0 minutes 3 seconds{short}\n{name} 0 minutes 3 seconds\n{text}\n", 1000)
lines("teams-one-line.txt", "{name}   {short}   {text}\n", 1000)
lines("name-below.txt", "{clock}\n{name}\n{text}\n\n", 1000)
lines("range.txt", "{start} - {end} | {name}\n{text}\n\n", 1)
lines("time-after-colon.txt", "{name}: [{clock}] {text}\n", 1000)
lines("irc.txt", "[{clock}] <{name}> {text}\n", 1000)
lines("slack-copied.txt", "{name}  7:03 PM\n{text}\n")
lines("webex.vtt", '{n} "{name}" (12)\n{start} --> {end}\n{markup}\n\n', 1, "WEBVTT\n\n")
lines("zoom-saved.txt", "[{name}] {clock}\n{text}\n\n")
lines("zoom-chat.txt", "{clock} From {name} to Everyone:\n\t{text}\n")
lines("zoom-chat-old.txt", "{clock}\t From  {name} : {text}\n")
lines("whisper-console.txt", "[{start} --> {end}]  [{name}]: {text}\n", 1, "Detected language: English\n")
lines("faster-whisper.txt", "[{s}s -> {e}s] {name}: {text}\n", 1)
for locale, date in {
    "us": "5/3/26, 7:03\u202fPM - ",
    "de": "03.05.26, 19:03 - ",
    "fi": "3.5.2026 klo 19.03 - ",
    "fr-ca": "2026-05-03 19 h 03 - ",
    "ko": "2026. 5. 3. 오후 7:03 - ",
    "zh": "2026/5/3 下午7:03 - ",
    "ar": "\u200f٣\u200f/٥\u200f/٢٠٢٦، ٧:٠٣ م - ",
    "iphone": "[03.05.26, 19:03:10] ~\u202f",
    "old-android": "May 3, 2026, 7:03 PM - ",
    "time-first": "19:03, 03/05/2026 - ",
    "old-iphone": "03/05/2026, 19:03:10: ",
    "web": "[19:03, 03/05/2026] ",
}.items():
    lines(f"whatsapp-{locale}.txt", date + "{name}: {text}\n", head=f"{date}Ana added Ben\n")


@writes("teams.docx", 1000)
def word(turns):
    paragraphs = (escape(part).replace("\n", "</t><br/><t>") for part in teams(turns).split("\n\n"))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        body = "".join(f"<p><r><t>{paragraph}</t></r></p>" for paragraph in paragraphs)
        archive.writestr("word/document.xml", f'<document xmlns="w"><body>{body}</body></document>')
    return file.getvalue()


@writes("whisper-cpp.csv", 1, names=False)
def whisper_table(turns):
    return delimited(
        [["start", "end", "speaker", "text"], *((s, e, voices(turns)[n], t) for n, t, s, e in turns)]
    )


def transcribe_items(turns, voice=None):
    for speaker, word, start, end in words(turns):
        if voice in (None, speaker):
            times = {"start_time": str(start / 1000), "end_time": str(end / 1000)}
            yield {"type": "pronunciation", "alternatives": [{"content": word.rstrip("!")}], **times}
            if word.endswith("!"):
                yield {"type": "punctuation", "alternatives": [{"content": "!"}]}


@writes("transcribe.json", 1, names=False)
def transcribe(turns):
    segments = [
        {"start_time": str(s / 1000), "speaker_label": f"spk_{voices(turns)[n]}"} for n, _, s, _ in turns
    ]
    labels = {"speaker_labels": {"segments": segments}}
    return {"results": {"transcripts": [], "items": list(transcribe_items(turns)), **labels}}


@writes("transcribe-channels.json", 1, names=False)
def transcribe_channels(turns):
    channels = [
        {"channel_label": f"ch_{n}", "items": list(transcribe_items(turns, n))}
        for n in voices(turns).values()
    ]
    return {"results": {"transcripts": [], "channel_labels": {"channels": channels}}}


@writes("contact-lens.json", 1)
def contact_lens(turns):
    return {
        "Participants": [
            {"ParticipantId": f"p{n}", "ParticipantRole": name} for name, n in voices(turns).items()
        ],
        "Transcript": [
            {
                "ParticipantId": f"p{voices(turns)[n]}",
                "Content": t,
                "BeginOffsetMillis": s,
                "EndOffsetMillis": e,
            }
            for n, t, s, e in turns
        ],
    }


@writes("connect-chat.json")
def connect_chat(turns):
    joined = {
        "ContentType": "application/vnd.amazonaws.connect.event.participant.joined",
        "ParticipantId": "a",
    }
    said = [{"ParticipantRole": n, "Content": t, "AbsoluteTime": stamp(s)} for n, t, s, _ in turns]
    return {"Transcript": [joined, *said]}


@writes("deepgram-channels.json", 1, names=False)
def deepgram_channels(turns):
    def channel(voice):
        own = [
            {"word": w, "start": s / 1000, "end": e / 1000, "speaker": 0}
            for n, w, s, e in words(turns)
            if n == voice
        ]
        return {"alternatives": [{"words": own}]}

    return {"results": {"channels": list(map(channel, voices(turns).values()))}}


@writes("deepgram.json", 1, names=False)
def deepgram(turns):
    said = [
        {"transcript": t, "start": s / 1000, "end": e / 1000, "speaker": voices(turns)[n]}
        for n, t, s, e in turns
    ]
    return {"results": {"utterances": said}}


@writes("assemblyai.json", 1)
def assemblyai(turns):
    said = [{"speaker": n, "text": t, "start": s, "end": e, "confidence": 1} for n, t, s, e in turns]
    return {"status": "completed", "text": "All of it", "utterances": said}


@writes("google.json", 1, names=False)
def google(turns):
    plain = [
        {"word": w, "startTime": f"{s / 1000}s", "endTime": f"{e / 1000}s"} for _, w, s, e in words(turns)
    ]
    tagged = [word | {"speakerTag": n + 1} for word, (n, *_) in zip(plain, words(turns), strict=True)]
    results = [
        {"alternatives": [{"transcript": "All of it", "words": plain}]},
        {"alternatives": [{"words": tagged}]},
    ]
    return {"done": True, "response": {"results": results}}


@writes("google-v2.json", 1, names=False)
def google_2(turns):
    said = [
        {"word": w, "start_offset": {"seconds": s // 1000, "nanos": s % 1000 * 10**6}, "end_offset": f"{e / 1000}s", "speaker_label": str(n)}  # noqa: E501
        for n, w, s, e in words(turns)
    ]  # fmt: skip
    return {"results": {"gs://a.wav": {"transcript": {"results": [{"alternatives": [{"words": said}]}]}}}}


@writes("azure-batch.json", 1, names=False)
def azure_batch(turns):
    said = [
        {"channel": voices(turns)[n], "offsetInTicks": s * 1e4, "duration": f"PT{(e - s) / 1000}S", "nBest": [{"display": t}]}  # noqa: E501
        for n, t, s, e in turns
    ]  # fmt: skip
    return {"recognizedPhrases": sorted(said, key=lambda phrase: phrase["channel"])}


@writes("azure-fast.json", 1)
def azure_fast(turns):
    said = [
        {"speaker": n, "offsetMilliseconds": s, "durationMilliseconds": e - s, "text": t}
        for n, t, s, e in turns
    ]
    return {"phrases": said}


@writes("zendesk.json")
def zendesk(turns):
    said = [{"author_id": voices(turns)[n], "body": t, "created_at": stamp(s)} for n, t, s, _ in turns]
    users = [{"id": n, "name": name} for name, n in voices(turns).items()]
    return {"comments": [{"author_id": 9, "body": "Internal", "public": False}, *said[::-1]], "users": users}


@writes("intercom.json")
def intercom(turns):
    source, *parts = ({"author": {"name": n}, "body": f"<p>{html.escape(t)}</p>"} for n, t, *_ in turns)
    parts.append({"part_type": "close", "body": None})
    return {"conversations": [{"source": source, "conversation_parts": {"conversation_parts": parts}}]}


@writes("messenger.json")
def messenger(turns):
    def garbled(text):
        return text.encode().decode("latin-1")

    said = [{"sender_name": garbled(n), "content": garbled(t), "timestamp_ms": s} for n, t, s, _ in turns]
    return {"participants": [], "messages": said[::-1]}


@writes("slack.json")
def slack(turns):
    return [
        {"type": "message", "user": n, "text": html.escape(t, quote=False), "ts": str(1.7e9 + s / 1000)}
        for n, t, s, _ in turns
    ]


@writes("telegram.json")
def telegram(turns):
    said = [
        {"type": "message", "from": n, "text": [t[:2], {"type": "bold", "text": t[2:]}]} for n, t, *_ in turns
    ]
    return {"type": "private_group", "id": 1, "messages": [{"type": "service", "text": ""}, *said]}


@writes("discord.json")
def discord(turns):
    return {
        "guild": {},
        "channel": {},
        "messages": [{"author": {"name": n}, "content": t} for n, t, *_ in turns],
    }


@writes("openai.jsonl")
def openai(turns):
    *said, reply = ({"role": "user", "name": n, "content": t} for n, t, *_ in turns)
    tools = [{"role": "assistant", "tool_calls": [{}]}, {"role": "tool", "content": "42"}]
    request = {"messages": [{"role": "system", "content": "Be kind."}, *said, *tools]}
    return json.dumps({"request": request, "response": {"choices": [{"message": reply}]}}) + "\n"


@writes("sharegpt.json")
def sharegpt(turns):
    return [{"id": "a", "conversations": [{"from": n, "value": t} for n, t, *_ in turns]}]


@writes("label-studio.json")
def label_studio(turns):
    return [{"id": 1, "data": {"talk": [{"author": n, "text": t} for n, t, *_ in turns]}, "annotations": []}]


@writes("azure-sdk.jsonl", 1)
def azure_sdk(turns):
    said = (
        {
            "RecognitionStatus": "Success",
            "DisplayText": t,
            "SpeakerId": n,
            "Offset": s * 10**4,
            "Duration": 10,
        }
        for n, t, s, _ in turns
    )
    return "".join(json.dumps(one) + "\n" for one in said)


@writes("teams.json", 1)
def teams_json(turns):
    said = [
        {"speakerDisplayName": n, "text": t, "startOffset": clock(s), "endOffset": clock(e)}
        for n, t, s, e in turns
    ]
    return {"entries": said}


@writes("meet.json")
def meet_json(turns):
    said = [{"participant": f"participants/{n}", "text": t, "startTime": stamp(s)} for n, t, s, _ in turns]
    return {"transcriptEntries": said}


@writes("zendesk.ndjson")
def zendesk_tickets(turns):
    return json.dumps({"id": 1, "subject": "", "comments": []}) + "\n" + json.dumps(zendesk(turns))


@writes("messenger-encrypted.json")
def messenger_encrypted(turns):
    return {
        "threadName": "a",
        "messages": [{"senderName": n, "text": t, "timestamp": s} for n, t, s, _ in turns],
    }


@writes("openai-responses.json")
def openai_responses(turns):
    *said, reply = (
        {"type": "message", "role": "user", "name": n, "content": [{"type": "text", "text": t}]}
        for n, t, *_ in turns
    )
    tools = [{"type": kind, "call_id": "1"} for kind in ("function_call", "function_call_output")]
    return {"input": [*said, *tools], "output": [{"type": "reasoning"}, reply]}


@writes("call-in-a-cell.csv")
def call_in_a_cell(turns):
    return delimited([["call_id", "transcript"], [7, "\n".join(f"{n}: {t}" for n, t, *_ in turns)]])
