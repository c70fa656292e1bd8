// The page is complete without this script, which adds audio, filters and the timeline's controls.
// Every listener is on the document, so the server's page can replace the dialogues at any time.
"use strict";

const player = new Audio();
const tip = Object.assign(document.createElement("div"), { id: "tip", hidden: true });
document.body.append(tip);
document.documentElement.classList.add("scripted");

// Clips

let playing = null;

function stop() {
  player.pause();
  playing?.setAttribute("aria-pressed", "false");
  playing = null;
}

function toggle(button) {
  const wasPlaying = playing === button;
  stop();
  if (wasPlaying) return;
  playing = button;
  button.setAttribute("aria-pressed", "true");
  player.src = `data:audio/mpeg;base64,${button.dataset.mp3}`;
  player.play().catch((error) => {
    if (error.name === "AbortError") return; // Another click came first.
    stop();
    button.disabled = true;
    button.title = "This browser cannot play the clip";
  });
}

function stopIfOutOfSight() {
  if (playing && (!playing.offsetParent || playing.closest("details:not([open])"))) stop();
}

player.addEventListener("ended", stop);

// Dialogues, and links into them

function parse(dialogue) {
  const deferred = dialogue.querySelector(":scope > noscript");
  if (!deferred) return;
  deferred.outerHTML = deferred.textContent;
  markFilter(dialogue);
}

// Makes the target of a link such as "#d3-17" exist and show, and says whether that took a change.
function reveal(hash) {
  const dialogue = /^#d\d+(-\d+)?$/.test(hash) && document.querySelector(hash.split("-")[0]);
  if (!dialogue) return false;
  const wasThere = document.querySelector(hash)?.checkVisibility();
  parse(dialogue);
  dialogue.open = true;
  if (document.querySelector(hash)?.checkVisibility() === false) {
    if (search()) search().value = "";
    filter("");
  }
  return !wasThere;
}

function follow() {
  if (reveal(location.hash)) location.replace(location.hash);
}

addEventListener("hashchange", follow);
addEventListener("DOMContentLoaded", follow);
document.addEventListener("toggle", ({ target }) => (target.open ? parse(target) : stopIfOutOfSight()), true);

let openedToPrint = [];
addEventListener("beforeprint", () => {
  document.querySelectorAll(".dialogue:not([hidden])").forEach(parse);
  openedToPrint = [...document.querySelectorAll("details:not([open], [hidden])")];
  for (const details of openedToPrint) details.open = true;
});
addEventListener("afterprint", () => openedToPrint.forEach((details) => (details.open = false)));

// Filters

const search = () => document.getElementById("search");
const words = new WeakMap();
let shownMark = "";

function wordsOf(dialogue) {
  if (!words.has(dialogue)) {
    const source = dialogue.querySelector(":scope > noscript")?.textContent ?? dialogue.innerHTML;
    const template = document.createElement("template");
    template.innerHTML = source.match(/(?<=<p dir="auto">|<bdi>)[^<]*/g)?.join("\n") ?? "";
    words.set(dialogue, `${dialogue.querySelector("h2").textContent}\n${template.content.textContent}`.toLowerCase());
  }
  return words.get(dialogue);
}

function markFilter(root) {
  for (const button of root.querySelectorAll("[data-filter]")) {
    button.setAttribute("aria-pressed", button.dataset.filter === shownMark);
  }
}

// Shows only the turns with this mark, and the dialogues that have one and match the search.
function filter(mark) {
  shownMark = document.querySelector("main").dataset.shown = mark;
  markFilter(document);
  const sought = search()?.value.trim().toLowerCase();
  const rows = [...document.querySelectorAll(".ranking > li")];
  for (const row of rows) {
    const dialogue = document.getElementById(row.dataset.for);
    const matches = (!mark || row.classList.contains(mark)) && (!sought || wordsOf(dialogue).includes(sought));
    row.hidden = dialogue.hidden = !matches;
  }
  const found = rows.filter((row) => !row.hidden).length;
  if (rows.length) document.getElementById("found").textContent = found < rows.length ? `Showing ${found} of ${rows.length}.` : "";
  stopIfOutOfSight();
}

document.addEventListener("input", ({ target }) => target === search() && filter(shownMark));

// The timeline. A lane's stops are its drawn columns, each with the turn that it shows.

const FINGER = 16; // How many pixels a tap may miss a peak by.
const MOUSE = 3;
const KEY_STEPS = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1, PageUp: 10, PageDown: -10, Home: -Infinity, End: Infinity };
const cursor = document.createRange().createContextualFragment(`<svg><rect class="cursor"/></svg>`).querySelector("rect");
let pressedAt = null;

function stopsOf(lane) {
  const box = lane.getBoundingClientRect();
  const size = box.width / lane.viewBox.baseVal.width;
  return lane.dataset.stops.split(" ").filter(Boolean).map((text) => {
    const [column, number, strength] = text.split(",").map(Number);
    return { lane, column, number, strength, size, x: box.left + (column + 0.5) * size, y: box.bottom };
  });
}

// The stop nearest to the pointer. Where columns are too thin to aim at, a clear peak within reach wins.
function stopAt(event, reach) {
  const lane = event.target.closest(".lane svg");
  if (!lane) return null;
  const distance = (stop) => Math.abs(stop.x - event.clientX);
  const stops = stopsOf(lane).sort((a, b) => distance(a) - distance(b));
  if (!stops.length || stops[0].size >= reach) return stops[0];
  const near = stops.filter((stop, index) => !index || distance(stop) <= reach);
  return near.reduce((best, stop) => (stop.strength > best.strength + 10 ? stop : best));
}

const turnOf = (stop) => document.getElementById(`${stop.lane.closest(".dialogue").id}-${stop.number}`);

function point(stop) {
  tip.hidden = !stop;
  if (!stop) return cursor.remove();
  for (const [name, value] of Object.entries({ x: stop.column, width: 1, height: 100 })) cursor.setAttribute(name, value);
  if (cursor.parentNode !== stop.lane) stop.lane.append(cursor);
  const parts = [".who", ".said p", ".likely"].map((part) => turnOf(stop).querySelector(part).cloneNode(true));
  tip.replaceChildren(...parts);
  stop.lane.setAttribute("aria-valuenow", stop.number);
  stop.lane.setAttribute("aria-valuetext", parts.map((part) => part.textContent.trim()).join(". ").replace(/\s+/g, " "));
  const above = stop.y - stop.lane.clientHeight - tip.offsetHeight - 8;
  tip.style.left = `${scrollX + Math.max(8, Math.min(stop.x - 24, document.documentElement.clientWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${scrollY + (above > 0 ? above : stop.y + 8)}px`;
}

function go(stop) {
  const hash = `#${turnOf(stop).id}`;
  point(null);
  reveal(hash);
  location.assign(hash);
}

function stepped(lane, steps) {
  const stops = stopsOf(lane);
  const index = Math.max(0, stops.findIndex((stop) => stop.number === Number(lane.getAttribute("aria-valuenow"))));
  return stops[Math.max(0, Math.min(index + steps, stops.length - 1))];
}

// A finger that slides along a lane reads each column in turn, and opens the one that it leaves.
const isSliding = (event) => pressedAt !== null && Math.abs(event.clientX - pressedAt) > FINGER / 2;
let slid = false;

document.addEventListener("pointerdown", (event) => {
  slid = false;
  pressedAt = event.pointerType === "mouse" ? null : event.clientX;
});
document.addEventListener("pointermove", (event) => {
  slid ||= isSliding(event);
  if (event.pointerType === "mouse" || slid) point(stopAt(event, slid ? 0 : MOUSE));
});
document.addEventListener("pointerup", (event) => {
  const stop = slid && stopAt(event, 0);
  if (stop) go(stop);
});
document.addEventListener("pointercancel", () => point(null));
document.addEventListener("focusin", ({ target }) => point(target.matches(".lane svg:focus-visible") && stepped(target, 0)));

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") point(null);
  const opens = event.key === "Enter" || event.key === " ";
  if (!event.target.matches(".lane svg") || event.altKey || event.metaKey || !(opens || event.key in KEY_STEPS)) return;
  event.preventDefault();
  const stop = stepped(event.target, KEY_STEPS[event.key] ?? 0);
  if (stop) (opens ? go : point)(stop);
});

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches(".play")) toggle(target);
  if (target.closest("[data-filter]")) filter(target.closest("[data-filter]").dataset.filter);
  if (target.closest("a[href^='#']")) reveal(target.closest("a").hash);
  const stop = !slid && stopAt(event, pressedAt === null ? MOUSE : FINGER);
  if (stop) go(stop);
});
