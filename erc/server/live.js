// The server's page. It gets turns from the public API, and shows them as the report that the server makes of them.
import { listen } from "./microphone.js";

const $ = (id) => document.getElementById(id);
const main = document.querySelector("main");
const UNREACHABLE = "The server cannot be reached.";

let health = {};
let token = sessionStorage.getItem("token") ?? "";
let session = newSession();

// Everything that "Start over" forgets. Work that finishes for an earlier session is dropped.
function newSession() {
  return { turns: [], typed: [], id: null, queue: Promise.resolve(), ended: new AbortController(), microphone: null };
}

// What is happening

let clock;

function say(text, state = "") {
  $("status").textContent = text;
  $("state").className = state;
  $("elapsed").textContent = "";
  clearInterval(clock);
  const began = Date.now();
  if (state === "busy") clock = setInterval(() => ($("elapsed").textContent = `${Math.round((Date.now() - began) / 1000)} s`), 1000);
}

function fail(error) {
  // The server's messages start in lower case, or with a name that must stay as it is.
  if (error.name !== "AbortError") say(error.message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()), "failed");
  if (error.status === 401) $("login").hidden = false;
}

// Requests. XMLHttpRequest, unlike fetch, says how far an upload has come.

function request(method, path, body, { signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const call = new XMLHttpRequest();
    call.open(method, path);
    if (token) call.setRequestHeader("Authorization", `Bearer ${token}`);
    const isJson = body && !(body instanceof FormData);
    if (isJson) call.setRequestHeader("Content-Type", "application/json");
    if (onProgress) call.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    call.onload = () => {
      const answer = call.getResponseHeader("Content-Type") === "application/json" ? JSON.parse(call.responseText) : call.responseText;
      if (call.status < 400 || answer.status) resolve(answer);
      else reject(Object.assign(new Error(answer.error ?? `The server answered ${call.status}.`), { status: call.status }));
    };
    call.onerror = () => reject(new Error(UNREACHABLE));
    call.onabort = () => reject(signal.reason);
    const abort = () => call.abort();
    signal?.addEventListener("abort", abort);
    call.onloadend = () => signal?.removeEventListener("abort", abort);
    call.send(isJson ? JSON.stringify(body) : body);
  });
}

async function modelIsReady() {
  for (let waited = false; ; waited = true) {
    health = await request("GET", "health");
    $("model").textContent = `Scored by ${health.model}.`;
    if (health.status === "ready") return waited && say("The model is ready.");
    if (health.status === "failed") throw new Error("The model could not be loaded. The server's terminal says why.");
    if (!waited) say("Loading the model. The first start also downloads it.", "busy");
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}

// Runs after the session's earlier work, so that turns keep their order.
function enqueue(own, work) {
  own.queue = own.queue.then(() => own === session && work()).catch((error) => own === session && fail(error));
}

// Showing reports

function show(report, isLive) {
  const page = new DOMParser().parseFromString(report, "text/html");
  // DOMParser runs no scripts, so it parses the dialogues that a large report defers. page.js expects text.
  for (const deferred of page.querySelectorAll("noscript")) deferred.textContent = deferred.innerHTML;
  const follows = isLive && (!main.firstChild || innerHeight + scrollY > document.body.scrollHeight - 240);
  $("colours").textContent = page.getElementById("colours").textContent;
  main.replaceChildren(...page.querySelector("main").childNodes);
  main.className = isLive ? "live" : "";
  filter("");
  URL.revokeObjectURL($("save").href);
  $("save").href = URL.createObjectURL(new Blob([report], { type: "text/html" }));
  $("welcome").hidden = true;
  $("save").hidden = $("clear").hidden = false;
  if (follows) scrollTo(0, document.body.scrollHeight);
}

async function showTurns(own) {
  if (own.shown === own.turns.length) return; // Several turns came during one request.
  own.shown = own.turns.length;
  show(await request("POST", "v1/review?format=html", { turns: own.turns }, own.ended), true);
}

function startOver() {
  session.ended.abort();
  session.microphone?.abort();
  if (session.id) request("DELETE", `v1/conversations/${session.id}`).catch(() => {});
  session = newSession();
  main.replaceChildren();
  filter("");
  history.replaceState(null, "", location.pathname);
  $("welcome").hidden = false;
  $("save").hidden = $("clear").hidden = true;
  say("");
}

// Typing

async function push(own, turn) {
  const send = (turn) => request("POST", `v1/conversations/${own.id}/turns`, turn, own.ended);
  const result = own.id && (await send(turn).catch((error) => (error.status === 404 ? null : Promise.reject(error))));
  if (result) return result;
  await modelIsReady();
  own.id = (await request("POST", "v1/conversations", null, own.ended)).id;
  for (const earlier of own.typed) await send(earlier); // The server has let the idle conversation go.
  return send(turn);
}

let otherSpeaker = "Agent";

function type(text) {
  if (session.file) startOver();
  const own = session;
  const turn = { speaker: $("speaker").value.trim() || null, text };
  [$("speaker").value, otherSpeaker] = [otherSpeaker, $("speaker").value];
  enqueue(own, async () => {
    const result = await push(own, turn).catch((error) => {
      $("text").value ||= text;
      throw error;
    });
    own.typed.push(turn);
    own.turns.push(result);
    await showTurns(own);
    scrollTo(0, document.body.scrollHeight);
    say(result.label === null ? "The model could not read that turn." : `${turn.speaker ?? "That"} comes across as: ${result.label}.`);
  });
}

$("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = $("text").value.trim();
  $("text").value = "";
  const isTranscript = text.match(/^[^\n:]{1,40}: /gm)?.length > 1;
  if (isTranscript) open(new File([text], "pasted.txt"));
  else if (text) type(text);
});

$("text").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
});

// Files

function open(file) {
  if (file.size > health.max_upload_mb * 1e6) return say(`${file.name} is larger than the limit of ${health.max_upload_mb} MB.`, "failed");
  startOver();
  const own = Object.assign(session, { file });
  const form = new FormData();
  form.append("file", file);
  const work = /^(audio|video)\//.test(file.type)
    ? `Transcribing and scoring ${file.name}. The first recording also loads the speech models.`
    : `Reading and scoring ${file.name}.`;
  const onProgress = (share) => say(share < 1 ? `Uploading ${file.name}: ${Math.round(100 * share)}%` : work, "busy");
  $("clear").hidden = false;
  enqueue(own, async () => {
    await modelIsReady();
    onProgress(0);
    show(await request("POST", "v1/files?format=html", form, { signal: own.ended.signal, onProgress }), false);
    say(`Scored ${file.name}.`);
  });
}

$("choose").addEventListener("click", () => $("file").click());
$("file").addEventListener("change", ({ target }) => {
  if (target.files.length) open(target.files[0]);
  target.value = "";
});
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name !== "drop") return;
    if (event.dataTransfer.files.length === 1) open(event.dataTransfer.files[0]);
    else say("Drop one file at a time.", "failed");
  });
}

// Speaking

function showMicrophone(isOn) {
  $("speak").setAttribute("aria-pressed", isOn);
  $("speak").textContent = isOn ? "Stop" : "Speak";
  $("level").hidden = !isOn;
}

async function speak() {
  if (session.file) startOver();
  const own = session;
  const offset = Math.max(0, ...own.turns.map((turn) => turn.end ?? 0));
  const onMessage = ({ type, ...turn }) => {
    if (own !== session) return;
    if (type === "turn") {
      own.turns.push({ ...turn, start: offset + turn.start, end: offset + turn.end });
      enqueue(own, () => showTurns(own));
    } else if (own.microphone.signal.aborted) return;
    else if (type === "loading") say("Loading the speech models. You can already speak.", "busy");
    else say("Listening. A turn appears when you pause.");
  };
  own.microphone = new AbortController();
  showMicrophone(true);
  say("Opening the microphone.", "busy");
  try {
    await listen({ token, stopped: own.microphone.signal, onMessage, onLevel: (level) => ($("level").value = level) });
    if (own === session) say(own.turns.length ? "Stopped listening." : "Stopped listening. No speech was heard.");
  } catch (error) {
    if (own === session) fail(error);
  }
  own.microphone = null;
  showMicrophone(Boolean(session.microphone));
}

$("speak").addEventListener("click", () => {
  if (!session.microphone) return speak();
  session.microphone.abort();
  say("Finishing the last turn.", "busy");
});

// Starting

async function checkToken() {
  await request("POST", "v1/review?format=html", { turns: [] });
  sessionStorage.setItem("token", token);
  $("login").hidden = true;
  say("");
}

$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  token = $("token").value.trim();
  checkToken().catch(fail);
});
$("clear").addEventListener("click", startOver);
addEventListener("pagehide", () => {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (session.id) fetch(`v1/conversations/${session.id}`, { method: "DELETE", headers, keepalive: true });
});

enqueue(session, async () => {
  await modelIsReady();
  if (!health.needs_token) return;
  $("login").hidden = false;
  if (token) await checkToken();
  else say("This server needs its token.");
});
