// The two timelines under the player: the whole video, and the stretch near the moment, with
// handles on its ends.

import { $, clamp, clock, make, place } from "./elements.js";
import { still } from "./server.js";

const FILM_FRAMES = 7;
const LEAST_MARGIN = 2; // Seconds shown on each side of a moment.
const EDGE_SPEED = 0.02; // The share by which the near ruler grows each time, at a handle held on its edge.

export class Rulers {
  #video;
  #first = 0;
  #last = 1;
  #wholeHead = make("b.head");

  /** `drag(end, time)` follows a handle, and `drop()` comes once it is let go. */
  constructor({ seek, drag, drop }) {
    follow($("#whole"), $("#whole"), (share) => seek(share * this.#video.duration));
    follow($("#near .film"), $("#near"), (share) => seek(this.#timeAt(share)));
    for (const handle of document.querySelectorAll("#near [data-end]")) {
      const { end } = handle.dataset;
      let [held, timer] = [0, null];
      const move = (share = held) => {
        const step = EDGE_SPEED * (this.#last - this.#first);
        if (share === 0) this.#first = Math.max(this.#first - step, 0);
        if (share === 1) this.#last = Math.min(this.#last + step, this.#video.duration);
        drag(end, this.#timeAt(share));
      };
      const hold = (share) => {
        timer ??= setInterval(() => (held === 0 || held === 1) && move(), 50);
        move((held = share));
      };
      const letGo = () => {
        if (timer === null) return;
        clearInterval(timer);
        timer = null;
        drop();
      };
      follow(handle, $("#near"), hold, letGo);
    }
  }

  /** Whether the near ruler shows this time. */
  shows(time) {
    return this.#first <= time && time <= this.#last;
  }

  /** Centres the near ruler on a span. Without one, it shows the whole video. */
  frame(video, span) {
    const margin = span && Math.max((span.end - span.start) / 2, LEAST_MARGIN);
    this.#video = video;
    this.#first = span ? Math.max(span.start - margin, 0) : 0;
    this.#last = span ? Math.min(span.end + margin, video.duration) : video.duration;
    const shares = Array.from({ length: FILM_FRAMES }, (_, k) => (k + 0.5) / FILM_FRAMES);
    $("#near .film").replaceChildren(...shares.map((share) => still(video, this.#timeAt(share))));
  }

  /** `others` are the video's hits and marks, each with the `kind` that colours it. */
  draw(span, others) {
    const { duration } = this.#video;
    const spans = span ? [...others, { ...span, kind: "current" }] : others;
    const bars = spans.map((each) => place(make(`i.${each.kind}`), each, 0, duration));
    $("#whole").replaceChildren(...bars, this.#wholeHead);
    $("#near .chosen").hidden = !span;
    if (!span) return;
    place($("#near .chosen"), span, this.#first, this.#last);
    for (const handle of document.querySelectorAll("#near [data-end]")) {
      const time = span[handle.dataset.end];
      Object.assign(handle, { ariaValueNow: time, ariaValueMax: duration, ariaValueText: clock(time, 2) });
    }
  }

  showTime(time) {
    place(this.#wholeHead, { start: time }, 0, this.#video.duration);
    place($("#near .head"), { start: time }, this.#first, this.#last).hidden = !this.shows(time);
  }

  #timeAt(share) {
    return this.#first + share * (this.#last - this.#first);
  }
}

/** While `element` is held, reports how far along `ruler` the pointer is, from 0 to 1. */
function follow(element, ruler, onMove, onRelease) {
  const isHandle = Boolean(onRelease);
  let grip = 0; // A handle is wider than the time that it stands for, and must not jump.
  const report = ({ clientX }) => {
    const { left, width } = ruler.getBoundingClientRect();
    onMove(clamp((clientX - grip - left) / width, 0, 1));
  };
  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    if (!isHandle) return report(event);
    const { left, right } = element.parentElement.getBoundingClientRect();
    grip = event.clientX - (element.dataset.end === "start" ? left : right);
  });
  element.addEventListener("pointermove", (event) => {
    if (element.hasPointerCapture(event.pointerId)) report(event);
  });
  element.addEventListener("lostpointercapture", () => onRelease?.());
}
