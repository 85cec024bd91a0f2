// Gives a <video> its pictures. Either way, its `currentTime` is the video's own clock.

import { address, get, request } from "./server.js";

const STRETCH = 20; // Seconds asked for at a time,
const AHEAD = 8; // once less than this is left to play.
const RUN_UP = 0.5;
const NEAR = 0.1;
const UNPLAYABLE = "This browser cannot play H.264 video. Install its codecs, or use another one.";

const refused = new Set(); // Videos whose own file this browser has failed to play.

const once = (target, name) =>
  new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));

/** One video's address for the element: its own file, or else what the app encodes. */
export class Source {
  rate = null; // Frames a second, once they are known.
  #url = null;
  #tried = new AbortController();

  constructor(element, video, onRefusal, onError) {
    Object.assign(this, { element, video, onRefusal, onError });
  }

  /** After a failure, asking again makes a new attempt. */
  url() {
    return (this.#url ??= this.#attempt().catch((error) => {
      this.#url = null;
      throw error;
    }));
  }

  close() {
    this.#tried.abort();
    this.#url = null;
  }

  async #attempt() {
    const { element, video } = this;
    const { signal } = (this.#tried = new AbortController());
    const facts = await get(address("/api/video", { video: video.id }));
    signal.throwIfAborted();
    this.rate = facts.rate;
    if (facts.mediaType && !refused.has(video.id)) {
      const refuse = () => {
        refused.add(video.id);
        this.close();
        this.onRefusal();
      };
      // Without the picture's codec, some browsers play the sound alone.
      const checkPicture = () => element.videoWidth || element.dispatchEvent(new Event("error"));
      element.addEventListener("error", refuse, { signal });
      element.addEventListener("loadedmetadata", checkPicture, { signal });
      return address("/media/file", { video: video.id });
    }
    const type = `video/mp4; codecs="avc1.42c01f${facts.hasSound ? ", mp4a.40.2" : ""}"`;
    if (!window.MediaSource?.isTypeSupported(type)) throw new Error(UNPLAYABLE);
    const source = new MediaSource();
    const url = URL.createObjectURL(source);
    const fail = (error) => {
      this.close();
      this.onError(error.message);
    };
    signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    element.addEventListener("error", () => this.close(), { signal });
    const open = () => feed(element, video, source, type, signal, fail);
    source.addEventListener("sourceopen", open, { signal, once: true });
    return url;
  }
}

/** Keeps the stretch around the playhead buffered, wherever that is moved to. */
function feed(element, video, source, type, signal, onError) {
  source.duration = video.duration;
  const buffer = source.addSourceBuffer(type);
  let job = null;
  let queue = Promise.resolve();
  let timer;
  let isAwaited = false; // The playhead stands where nothing is buffered yet.

  const ranges = () =>
    Array.from(buffer.buffered, (_, k) => [buffer.buffered.start(k), buffer.buffered.end(k)]);
  const heldFrom = (time) => ranges().find(([a, b]) => a <= time + 0.001 && time <= b + NEAR)?.[1];

  async function load(start, end, stopped) {
    const asked = address("/media/stream", { video: video.id, start, end });
    const reader = (await request(asked, { signal: stopped })).body.getReader();
    if (source.readyState === "open") buffer.abort(); // The last stretch may have been cut short.
    buffer.timestampOffset = start;
    for (let piece; !(piece = await reader.read()).done;) {
      buffer.appendBuffer(piece.value);
      await once(buffer, "updateend");
      const { currentTime, paused } = element;
      if (!isAwaited || !(heldFrom(currentTime) > currentTime)) continue;
      isAwaited = false;
      // Firefox makes do with a frame from up to half a second later, until it is asked again.
      if (paused) element.currentTime = currentTime;
    }
  }

  function check() {
    if (signal.aborted) return;
    const time = Math.min(element.currentTime, video.duration - 2 * NEAR);
    const held = heldFrom(time);
    isAwaited ||= held === undefined;
    if (job && held >= job.start - NEAR) return;
    if (job && job.start <= time && time <= (heldFrom(job.start) ?? job.start) + 2) return;
    if (held >= video.duration - NEAR) {
      if (!job && source.readyState === "open") source.endOfStream();
      return;
    }
    if (held - time > AHEAD * element.playbackRate) return;
    const before = ranges().flatMap(([, b]) => (b <= time ? [b] : []));
    const after = ranges().flatMap(([a]) => (a > (held ?? time) ? [a] : []));
    const start = held ?? Math.max(time - RUN_UP, 0, ...before);
    const end = Math.min(start + STRETCH, video.duration, ...after);
    if (end - start < 0.002) return;
    job?.stop.abort();
    const own = (job = { start, stop: new AbortController() });
    const stopped = AbortSignal.any([signal, own.stop.signal]);
    queue = queue
      .then(() => load(start, end, stopped))
      .then(() => {
        if (job !== own) return;
        job = null;
        if (heldFrom(start) > start) check();
      })
      .catch((error) => stopped.aborted || onError(error));
  }

  // A drag along the timeline seeks many times a second.
  const checkSoon = () => {
    clearTimeout(timer);
    timer = setTimeout(check, 50);
  };
  element.addEventListener("seeking", checkSoon, { signal });
  element.addEventListener("timeupdate", check, { signal });
  check();
}
