// The player of the static pages, with what the app adds: whole videos, frames, a strip of
// stills, and the colours of marks.

import { $, make, place } from "./elements.js";
import { still } from "./server.js";
import { Source } from "./source.js";

const USUAL_RATE = 25;
const FILM_FRAMES = 7;
const STILL_AT_END = 0.04; // Seconds before its end from which the player starts a span again.
const WAIT_SHOWN_MS = 300;

class Screen extends Player {
  shown = null; // The library's video.
  #source = null;
  #film = make("div.film");
  #filmed = "";
  #others = make("div.others");
  #timer;

  constructor(element) {
    super(element, { editable: true });
    $(".player-near").prepend(this.#film);
    $(".player-whole").prepend(this.#others);
    $(".player-mute").before($("#speed"));
    $("#speed").onchange = ({ target }) => (this.speed = Number(target.value));
    element.addEventListener("player:time", () => this.#drawFilm());
    this.video.addEventListener(
      "pause",
      () => this.shown && this.time === this.end && this.seek(this.end),
    );
    for (const name of [
      "loadstart",
      "waiting",
      "seeking",
      "playing",
      "canplay",
      "seeked",
      "error",
    ]) {
      this.video.addEventListener(name, () => this.#showWaiting());
    }
  }

  get frameSeconds() {
    return 1 / (this.#source?.rate ?? USUAL_RATE);
  }

  /** When the frame that is showing starts. */
  get frameStart() {
    return Math.floor(this.time / this.frameSeconds + 0.05) * this.frameSeconds;
  }

  get speed() {
    return this.video.playbackRate;
  }

  set speed(speed) {
    $("#speed").value = this.video.playbackRate = this.video.defaultPlaybackRate = speed;
  }

  /** Plays a span of a library video from its start. */
  open(video, { start, end }) {
    if (video.id === this.shown?.id && video.fingerprint === this.shown.fingerprint)
      this.setSpan(start, end);
    else {
      this.close();
      // Where the browser turns out not to play the file, the next try gets it encoded.
      const onRefusal = () => this.play();
      const source = (this.#source = new Source(this.video, video, onRefusal, (why) =>
        this.fail(why),
      ));
      const clipAt = async () => ({ url: await source.url(), start: 0, end: video.duration });
      this.shown = video;
      this.show({ start, end, duration: video.duration, clipAt });
    }
    this.seek(start);
    this.play();
  }

  close() {
    this.#source?.close();
    this.shown = null;
    this.pause();
  }

  /** At rest on the span's end it shows the last frame, and not the next shot's first. */
  seek(time) {
    const isAtEnd = !this.playing && time === this.end;
    return super.seek(isAtEnd ? time - Math.min(0.75 * this.frameSeconds, STILL_AT_END) : time);
  }

  /** Unlike `play`, it goes on past the span's end. */
  playOn() {
    if (Math.abs(this.time - this.end) <= 2 * STILL_AT_END) super.seek(this.end + 2 * STILL_AT_END);
    this.play();
  }

  /** Lands a little inside the frame. Asked for its very start, a browser may round down. */
  stepFrames(count) {
    this.pause();
    this.seek(this.frameStart + (count + 0.25) * this.frameSeconds);
  }

  /** Each has the `kind` that colours it. */
  drawOthers(spans) {
    this.#others.replaceChildren(
      ...spans.map((span) => place(make(`i.${span.kind}`), span, this.duration)),
    );
  }

  /** Leaves to the app the keys that it has its own use for, and arrows to the list of speeds. */
  press(event) {
    return !["i", "o"].includes(event.key) && event.target.id !== "speed" && super.press(event);
  }

  #drawFilm() {
    const [first, last] = this.near;
    const filmed = `${this.shown?.id} ${this.near}`;
    if (!this.shown || filmed === this.#filmed) return;
    this.#filmed = filmed;
    const frame = (_, k) => still(this.shown, first + ((k + 0.5) * (last - first)) / FILM_FRAMES);
    this.#film.replaceChildren(...Array.from({ length: FILM_FRAMES }, frame));
  }

  #showWaiting() {
    const isWaiting = () => this.video.readyState < this.video.HAVE_CURRENT_DATA + this.playing;
    const show = () => this.element.classList.toggle("is-waiting", isWaiting());
    clearTimeout(this.#timer);
    this.#timer = setTimeout(show, isWaiting() ? WAIT_SHOWN_MS : 0);
  }
}

export const screen = new Screen($("#player"));
