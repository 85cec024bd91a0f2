// The picture and its controls: plays a library video, and stops at a moment's end.

import { $, clamp, clock } from "./elements.js";
import { attach } from "./source.js";

const USUAL_RATE = 25;
const WAIT_SHOWN_MS = 300;

const element = $("#screen video");

/** Sends "time" as the playhead moves. */
class Screen extends EventTarget {
  rate = USUAL_RATE;
  video = null;
  #span = null;
  #attached = null;
  #isReady = false;
  #wanted = { time: 0, plays: false }; // Until the video is ready.
  #stopsAt = Infinity;
  #timer;

  constructor() {
    super();
    const on = (names, act) => names.split(" ").forEach((name) => element.addEventListener(name, act));
    on("play pause seeking timeupdate", () => this.#show());
    on("play", () => this.#follow());
    on("waiting seeking", () => this.#say("Loading…", WAIT_SHOWN_MS));
    on("playing canplay seeked", () => this.#say(""));
    on("ratechange", () => ($("#speed").value = element.playbackRate));
    on("reattached", ({ detail }) => {
      element.currentTime = detail.currentTime || this.#wanted.time;
      if (this.#wanted.plays) this.play();
    });
    element.onclick = $("#play").onclick = () => this.toggle();
    $("#speed").onchange = () => this.setSpeed(Number($("#speed").value));
    $("#mute").onclick = () => ($("#mute").ariaPressed = element.muted = !element.muted);
  }

  get time() {
    return this.#isReady ? element.currentTime : this.#wanted.time;
  }

  get isPlaying() {
    return !element.paused;
  }

  async load(video) {
    if (video.id === this.video?.id && !this.#attached.signal.aborted) return;
    this.unload();
    const { signal } = (this.#attached = new AbortController());
    const fail = (error) => {
      if (signal.aborted) return;
      this.#attached.abort();
      this.#say(error.message);
    };
    this.video = video;
    this.#say("Loading…", WAIT_SHOWN_MS);
    try {
      this.rate = (await attach(element, video, signal, fail)) ?? USUAL_RATE;
    } catch (error) {
      return fail(error);
    }
    this.#isReady = true;
    this.seek(this.#wanted.time);
    if (this.#wanted.plays) this.play();
  }

  unload() {
    this.#attached?.abort();
    [this.video, this.#isReady] = [null, false];
    element.removeAttribute("src");
    element.load();
  }

  /** Playing stops at this span's end, if it began before that. */
  setSpan(span) {
    this.#span = span;
    this.#aim();
  }

  seek(time) {
    this.#wanted.time = clamp(time, 0, this.video.duration);
    if (this.#isReady) element.currentTime = this.#wanted.time;
    this.#aim();
    this.#show();
  }

  /** Shows the frame that starts at this time. Asked for its very start, a browser may round down. */
  showFrame(time) {
    this.pause();
    this.seek(time + 0.25 / this.rate);
  }

  frameStart(time) {
    return Math.floor(time * this.rate + 0.05) / this.rate;
  }

  play() {
    this.#wanted.plays = true;
    this.#aim();
    if (this.#isReady) element.play().catch(() => {}); // Rejected if another video is opened first.
  }

  pause() {
    this.#wanted.plays = false;
    element.pause();
  }

  toggle() {
    if (this.isPlaying) this.pause();
    else this.play();
  }

  setSpeed(speed) {
    element.playbackRate = element.defaultPlaybackRate = speed;
  }

  #aim() {
    this.#stopsAt = this.#span && this.time < this.#span.end - 2 / this.rate ? this.#span.end : Infinity;
  }

  #follow() {
    this.#show();
    if (this.isPlaying) requestAnimationFrame(() => this.#follow());
  }

  #show() {
    if (!this.video) return;
    if (this.isPlaying && this.time >= this.#stopsAt - 0.5 / this.rate) {
      this.showFrame(this.#stopsAt - 1 / this.rate);
    }
    $("#play").textContent = this.isPlaying ? "Pause" : "Play";
    $("#clock").textContent = `${clock(this.time, 2)} / ${clock(this.video.duration, 0)}`;
    this.dispatchEvent(new Event("time"));
  }

  #say(text, delay = 0) {
    clearTimeout(this.#timer);
    const say = () => Object.assign($("#waiting"), { textContent: text, hidden: !text });
    this.#timer = setTimeout(say, delay);
  }
}

export const screen = new Screen();
