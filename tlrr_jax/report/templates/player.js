/**
 * Plays a span of a video. Every time is in seconds on the whole video's clock.
 *
 *   const player = new Player(element, { editable: false });
 *   player.show({ start, end, duration, clipAt, poster, others });
 *   player.play(); player.pause(); player.toggle(); player.seek(time); player.setSpan(start, end);
 *
 * `clipAt(time)` gives, or promises, `{ url, start, end }`: a file that a browser plays, and the
 * part of the video that it holds. It gives null where there is none. `poster` is a picture's URL,
 * and `others` are more `{ start, end }` to mark on the timeline; both are optional.
 *
 * Read `time`, `start`, `end` and `playing`. The element sends "player:time" whenever those change,
 * and "player:span" once the user has moved an end. It needs player.css, and nothing else.
 */
class Player {
  static #running = null;
  #clip = null;
  #near = [0, 1]; // What the lower bar covers.
  #seeks = 0; // Tells a seek that a later one has overtaken it.
  #loading = false;
  #ranOut = false; // It stands at the end of the last clip that there is.
  time = 0;
  playing = false;

  /** As the terminal writes times. */
  static clock(seconds) {
    const tenths = Math.round(10 * seconds);
    const [hours, minutes] = [Math.floor(tenths / 36000), Math.floor(tenths / 600) % 60];
    const head = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
    return `${head}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
  }

  constructor(element, { editable = false } = {}) {
    const slider = (part, label) =>
      `<i class="player-${part}" role="slider" tabindex="0" aria-label="${label}"></i>`;
    element.classList.add("player");
    element.innerHTML = `
      <div class="player-screen">
        <video playsinline></video><p class="player-message" role="status"></p>
      </div>
      <div class="player-controls">
        <button type="button" class="player-play"></button>
        <span class="player-clock"></span>
        <button type="button" class="player-mute" aria-pressed="false">Mute</button>
      </div>
      <div class="player-near">
        <i class="player-span"></i>${slider("head", "Time")}
        ${editable ? slider("start", "Start") + slider("end", "End") : ""}
      </div>
      <div class="player-whole" title="The whole video">
        <span></span><i class="player-span"></i><i class="player-head"></i>
      </div>`;
    Object.assign(this, { element, editable, video: element.querySelector("video") });

    this.#part("play").onclick = this.#part("screen").onclick = () => this.toggle();
    this.#part("mute").onclick = ({ target }) => {
      target.setAttribute("aria-pressed", (this.video.muted = !this.video.muted));
    };
    this.#part("near").onpointerdown = (event) => this.#drag(event, this.#near);
    this.#part("whole").onpointerdown = (event) => this.#drag(event, [0, this.duration]);
    element.onkeydown = (event) => this.press(event);
    // Tabs in the background get no animation frames.
    this.video.ontimeupdate = this.video.onended = () => this.#follow();
    this.video.onerror = () => this.#fail("This browser cannot play the clip.");
  }

  /** Waits at the span's start, and fetches nothing until it is played. */
  show({ start, end, duration, clipAt, poster = "", others = [] }) {
    this.pause();
    this.#seeks++;
    Object.assign(this, { duration, clipAt, time: start });
    this.#clip = null;
    this.#ranOut = false;
    this.video.removeAttribute("src");
    this.video.load();
    if (poster) this.video.poster = poster;
    else this.video.removeAttribute("poster");
    this.#part("message").textContent = "";
    const mark = (span) => this.#place(document.createElement("i"), span.start, span.end);
    this.#part("whole > span").replaceChildren(...others.map(mark));
    this.setSpan(start, end);
  }

  setSpan(start, end) {
    const margin = Math.max(2, (end - start) / 2);
    this.#near = [Math.max(start - margin, 0), Math.min(end + margin, this.duration)];
    Object.assign(this, { start, end });
    this.#draw();
  }

  /** Goes on from where it is, or from the span's start if it had come to an end. */
  play() {
    if (this.playing) return;
    Player.#running?.pause();
    Player.#running = this;
    this.playing = true;
    const isOver = this.#ranOut || Math.abs(this.time - this.end) < 0.05;
    const tick = () => {
      this.frame = requestAnimationFrame(tick);
      this.#follow();
    };
    this.seek(isOver ? this.start : this.time);
    tick();
  }

  pause() {
    this.playing = false;
    cancelAnimationFrame(this.frame);
    this.video.pause();
    if (this.duration) this.#draw();
  }

  toggle() {
    if (this.playing) this.pause();
    else this.play();
  }

  /** Where there is no clip, it goes to the nearest time that the present one holds. */
  async seek(time) {
    const turn = ++this.#seeks;
    const within = (clip) => Math.min(Math.max(time, clip.start), clip.end);
    this.time = time = within({ start: 0, end: this.duration });
    this.#loading = true;
    this.#draw();
    try {
      let clip = this.#clip;
      if (!this.#holds(time)) {
        clip = (await this.clipAt(time)) ?? clip ?? (await this.clipAt(this.start));
      }
      if (turn !== this.#seeks) return;
      if (clip.url !== this.#clip?.url) this.video.src = clip.url;
      this.#clip = clip;
      this.time = within(clip);
      const offset = this.time - clip.start;
      if (Math.abs(offset - this.video.currentTime) > 0.01) this.video.currentTime = offset;
      this.#loading = false;
      this.#part("message").textContent = "";
      this.#ranOut = this.time >= clip.end;
      if (this.#ranOut) this.pause();
      this.#draw();
      if (this.playing) await this.video.play();
    } catch (error) {
      // A pause or another seek aborts `play`.
      if (turn === this.#seeks && error.name !== "AbortError") this.#fail(error.message);
    }
  }

  /** Acts on a key, and says whether it did. A page may pass on keys that land elsewhere. */
  press(event) {
    const { key, target, shiftKey } = event;
    const end = ["start", "end"].find((name) => target === this.#part(name));
    const move = (sign) => {
      if (end) this.#moveEnd(end, this[end] + sign * (shiftKey ? 1 : 0.1), true);
      else this.seek(this.time + sign * (shiftKey ? 0.1 : 1));
    };
    const action = {
      " ": !target.closest?.("button") && (() => this.toggle()), // On a button, Space clicks it.
      ArrowLeft: () => move(-1),
      ArrowRight: () => move(1),
      Home: () => this.seek(this.start),
      End: () => this.seek(this.end),
      m: () => this.#part("mute").click(),
      i: this.editable && (() => this.#moveEnd("start", this.time, true)),
      o: this.editable && (() => this.#moveEnd("end", this.time, true)),
    }[key];
    if (!action || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) {
      return false;
    }
    event.preventDefault();
    action();
    return true;
  }

  /** A clip that is made while it plays may not reach, or seek to, all of its own times. */
  #holds(time) {
    if (!this.#clip || time < this.#clip.start || time >= this.#clip.end) return false;
    const { seekable, currentTime } = this.video;
    const offset = time - this.#clip.start;
    const reach = seekable.length ? seekable.end(seekable.length - 1) : 0;
    return offset <= reach || Math.abs(offset - currentTime) < 0.05;
  }

  #follow() {
    if (!this.playing || this.#loading || this.video.seeking) return;
    const before = this.time;
    this.time = this.video.ended ? this.#clip.end : this.#clip.start + this.video.currentTime;
    if (before < this.end && this.time >= this.end) {
      this.time = this.end;
      this.pause();
    } else if (this.video.ended) this.seek(this.time); // Into the next clip, if there is one.
    else this.#draw();
  }

  #drag(event, [first, last]) {
    const bar = event.currentTarget;
    const end = ["start", "end"].find((name) => event.target === this.#part(name));
    const { left, width } = bar.getBoundingClientRect();
    // An end moves as far as the pointer does, wherever its handle was taken hold of.
    const [fromX, from] = end ? [event.clientX, this[end]] : [left, first];
    const follow = ({ clientX }, isDone = false) => {
      const time = from + ((clientX - fromX) / width) * (last - first);
      if (end) this.#moveEnd(end, time, isDone);
      else this.seek(time);
    };
    bar.setPointerCapture(event.pointerId);
    if (!end) follow(event);
    let latest = null;
    bar.onpointermove = (moved) => follow((latest = moved));
    bar.onlostpointercapture = () => {
      bar.onpointermove = null;
      if (end && latest) follow(latest, true);
    };
  }

  /** Shows the frame there. Until the move `isDone`, the bar keeps its scale under the pointer. */
  #moveEnd(end, time, isDone) {
    const [least, most] = end === "start" ? [0, this.end - 0.1] : [this.start + 0.1, this.duration];
    this[end] = Math.min(Math.max(Math.round(1000 * time) / 1000, least), Math.max(most, 0));
    if (end === "end") this.pause();
    this.seek(this[end]);
    if (!isDone) return;
    this.setSpan(this.start, this.end);
    this.#send("span");
  }

  #fail(message) {
    this.pause();
    this.#clip = null; // So that Play tries again.
    this.#part("message").textContent = message;
  }

  #draw() {
    const { time, start, end, duration, playing } = this;
    this.element.classList.toggle("is-playing", playing);
    this.#part("play").setAttribute("aria-label", playing ? "Pause" : "Play");
    this.#part("clock").textContent = `${Player.clock(time)} / ${Player.clock(duration)}`;
    for (const [bar, range] of [["near", this.#near], ["whole", [0, duration]]]) {
      this.#place(this.#part(`${bar} > .player-span`), start, end, range);
      this.#place(this.#part(`${bar} > .player-head`), time, time, range);
    }
    for (const [name, value] of Object.entries({ head: time, start, end })) {
      const slider = this.#part(`near > .player-${name}`);
      if (!slider) continue;
      this.#place(slider, value, value, this.#near);
      slider.setAttribute("aria-valuemax", duration);
      slider.setAttribute("aria-valuenow", value.toFixed(1));
      slider.setAttribute("aria-valuetext", Player.clock(value));
    }
    this.#send("time");
  }

  #place(mark, start, end, [first, last] = [0, this.duration]) {
    const share = (time) => 100 * Math.min(Math.max((time - first) / (last - first), 0), 1);
    mark.style.left = `${share(start)}%`;
    if (end > start) mark.style.width = `${share(end) - share(start)}%`;
    return mark;
  }

  #send(kind) {
    const { time, start, end, playing } = this;
    const options = { bubbles: true, detail: { time, start, end, playing } };
    this.element.dispatchEvent(new CustomEvent(`player:${kind}`, options));
  }

  #part(name) {
    return this.element.querySelector(`.player-${name}`);
  }
}
