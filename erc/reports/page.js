// The page is complete without this script, which adds audio and pointing at the timeline.
"use strict";

const player = new Audio();
const tip = document.getElementById("tip");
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

// The transcript's row for the timeline column under the pointer: the lane's own speaker, if possible.
function turnAt(event) {
  const lane = event.target.closest(".lane svg");
  if (!lane) return null;
  const { columns, step } = lane.closest(".timeline").dataset;
  const box = lane.getBoundingClientRect();
  const column = Math.floor(((event.clientX - box.left) / box.width) * columns);
  const rows = lane.closest(".dialogue").getElementsByClassName("turn");
  const turns = Array.from({ length: step }, (_, offset) => rows[column * step + offset]);
  const speaker = (element) => element?.querySelector("bdi")?.textContent;
  return turns.find((turn) => speaker(turn) === speaker(lane.parentElement)) ?? turns[0];
}

player.addEventListener("ended", stop);

document.addEventListener("click", (event) => {
  if (event.target.matches(".play")) toggle(event.target);
  const turn = turnAt(event);
  if (turn) location.assign(`#${turn.id}`);
});

document.addEventListener("pointermove", (event) => {
  const turn = event.pointerType === "mouse" && turnAt(event);
  tip.hidden = !turn;
  if (!turn) return;
  const parts = [".who", ".said p", ".likely"].map((part) => turn.querySelector(part).cloneNode(true));
  tip.replaceChildren(...parts);
  tip.style.left = `${Math.max(8, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  const fitsBelow = event.clientY + tip.offsetHeight + 24 < innerHeight;
  tip.style.top = `${event.clientY + (fitsBelow ? 16 : -tip.offsetHeight - 16)}px`;
});

document.addEventListener("scroll", () => (tip.hidden = true));
