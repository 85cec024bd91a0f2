// All that the user can do by a key, and the button that does the same.

import { $, make, toast } from "./elements.js";
import { openExport } from "./exporting.js";
import { focusCurrent } from "./list.js";
import { marks } from "./marks.js";
import { screen } from "./screen.js";
import { search } from "./search.js";
import { download } from "./server.js";
import { viewer } from "./viewer.js";

const FASTEST = 4;
const REPEATING = ["ArrowDown", "ArrowUp", ",", ".", "j"];

function reverse(how) {
  const change = marks[how]();
  if (!change) return toast(`There is nothing to ${how}.`);
  toast(how === "undo" ? "Undone." : "Done again.");
  viewer.open({ ...(change.before ?? change.after) });
}

function shuttle() {
  screen.speed = screen.playing ? Math.min(2 * screen.speed, FASTEST) : 1;
  screen.playOn();
}

function close() {
  focusCurrent();
  viewer.close();
}

function moreLikeThis() {
  if (!viewer.moment) return;
  const { video, start, end } = viewer.moment;
  search.ask({ sentence: "", name: "", only: "", like: [{ video, start, end }] }, "best");
}

async function saveClip() {
  toast("Cutting the clip…");
  const saved = download("/api/clip", viewer.moment).then((name) => `Saved ${name}.`);
  toast(await saved.catch((error) => error.message));
}

// Each is: the key, how the help writes it, what it does, its button, and the deed.
const ANYWHERE = [
  ["/", "/", "Go to the search box", null, () => ($("#sentence").focus(), $("#sentence").select())],
  ["ArrowDown", "↓", "Open the next result", "next", () => viewer.step(1)],
  [
    "z",
    "Z",
    "Undo a mark; with Shift, redo",
    "undo",
    (event) => reverse(event.shiftKey ? "redo" : "undo"),
  ],
  ["e", "E", "Export", "export", openExport],
  ["?", "?", "Show these keys", "help", () => $("#keys").showModal()],
];
const WHILE_WATCHING = [
  ["ArrowUp", "↑", "Open the previous result", "previous", () => viewer.step(-1)],
  ["y", "Y", "Mark it right", "right", () => viewer.judge(true)],
  ["n", "N", "Mark it wrong", "wrong", () => viewer.judge(false)],
  ["Delete", "Delete", "Remove its mark", "unmark", () => viewer.unmark()],
  ["Backspace", null, null, null, () => viewer.unmark()],
  [null, "Space", "Play or pause"], // The player itself answers this and the next three.
  [null, "← →", "Go a second back or on"],
  [null, "Home End", "Go to the moment's start or end"],
  [null, "M", "Mute"],
  [",", ", .", "Go a frame back or on", null, () => screen.stepFrames(-1)],
  [".", null, null, null, () => screen.stepFrames(1)],
  ["j", "J", "Go back 5 seconds", null, () => screen.seek(screen.time - 5)],
  ["k", "K", "Pause", null, () => screen.pause()],
  ["l", "L", "Play on; again for faster", null, shuttle],
  ["i", "I", "Start the moment here", null, () => viewer.setEnd("start")],
  ["o", "O", "End the moment here", null, () => viewer.setEnd("end")],
  ["a", "A", "Start a new moment here", "add", () => viewer.add()],
  ["f", "F", "Find more like this", "alike", moreLikeThis],
  ["Escape", "Esc", "Close the player", "close", close],
  [null, null, null, "clip", saveClip],
  [null, null, null, "undo-here", () => reverse("undo")], // On a phone, the player covers the other.
];

for (const [, written, meaning, button, deed] of [...ANYWHERE, ...WHILE_WATCHING]) {
  if (written)
    $("#keys dl").append(make("dt", {}, make("kbd", {}, written)), make("dd", {}, meaning));
  if (button) $(`#${button}`).onclick = deed;
}

// After a click, Space must play and pause, and not press that button again.
$("#viewer").addEventListener("click", ({ detail }) => {
  if (detail && document.activeElement.matches("#viewer button")) $("#viewer").focus();
});

addEventListener("keydown", (event) => {
  const { target } = event;
  // On a keyboard of another alphabet, a letter key goes by its place.
  const typed = /^[^\0-\x7f]$/.test(event.key) ? event.code.replace("Key", "") : event.key;
  const key = typed.length === 1 ? typed.toLowerCase() : typed;
  if ($("dialog[open]") || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z"))
    return;
  if (target.matches("input")) {
    if (key !== "Escape") return;
    event.preventDefault();
    return viewer.item ? $("#viewer").focus() : target.blur();
  }
  if (target.matches("select, summary") && /^( |Arrow|Home|End)/.test(key)) return;
  const action = [...ANYWHERE, ...(viewer.item ? WHILE_WATCHING : [])].find(([own]) => own === key);
  if (!action) return viewer.item && screen.press(event);
  event.preventDefault();
  // A key that is held too long must not mark hits that nobody has seen.
  if (!event.repeat || REPEATING.includes(key)) action.at(-1)(event);
});
