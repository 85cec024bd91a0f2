// The open moment: watching it, moving its ends, and marking it.

import { $, clamp, clock, parseClock, times, toast } from "./elements.js";
import { marks } from "./marks.js";
import { Rulers } from "./rulers.js";
import { screen } from "./screen.js";
import { isAlike, search } from "./search.js";

const NEW_SECONDS = 3;

const asMark = ({ video, sentence, start, end }, correct) => ({ video, sentence, start, end, correct });
const toMillisecond = (seconds) => Math.round(seconds * 1000) / 1000;

/** Sends "open" when another item is shown, or none. */
class Viewer extends EventTarget {
  item = null; // As it was in the list.
  moment = null; // With its ends and label as they are now. A whole video has none.
  #saved = null; // The moment as it was before the edit that is under way.
  #isNew = false;
  #verdictToGive = null; // While a name for it is being typed.
  #watched = [];
  #rulers = new Rulers({
    seek: (time) => screen.seek(time),
    drag: (end, time) => this.#move(end, time),
    drop: () => this.#commit({ reframe: true }),
  });

  constructor() {
    super();
    screen.addEventListener("time", () => this.#rulers.showTime(screen.time));
    search.addEventListener("restart", () => (this.#watched = []));
    for (const end of ["start", "end"]) {
      $(`#${end}`).onchange = ({ target }) => {
        const time = parseClock(target.value);
        if (Number.isNaN(time)) toast("Write a time as 75.5 or 1:15.5.");
        else this.#move(end, time);
        this.#commit({ reframe: true });
        target.value = clock(this.moment[end], 2);
      };
    }
    $("#label").onchange = () => this.#rename();
    $("#fields").onkeydown = ({ key, target, isComposing }) => {
      if (key !== "Enter" || isComposing) return;
      const verdict = target.id === "label" ? this.#verdictToGive : null;
      $("#viewer").focus();
      if (verdict !== null) this.judge(verdict);
    };
  }

  get mark() {
    return marks.find(this.#saved);
  }

  /** Which of a list's items is the open one, also after a new ranking has moved its ends. */
  among(items) {
    if (!this.item) return undefined;
    const own = items.filter(({ video }) => video === this.item.video);
    const named = own.filter((item) => this.moment && item.sentence === this.moment.sentence);
    return (
      own.find((item) => item === this.item || item.start === undefined) ??
      named.find((item) => item.start === this.moment.start && item.end === this.moment.end) ??
      named.find((item) => isAlike(item, this.moment))
    );
  }

  open(item) {
    const video = search.videos.get(item.video);
    if (!video) return;
    [this.item, $("#viewer").hidden, $("#title").textContent] = [item, false, item.video];
    screen.load(video);
    this.#take(item.start === undefined ? null : asMark(item));
    if (this.moment) this.#watched.push(item);
    this.replay();
    $("#viewer").focus({ preventScroll: true });
    this.dispatchEvent(new Event("open"));
  }

  close() {
    [this.item, this.moment, $("#viewer").hidden] = [null, null, true];
    screen.unload();
    this.dispatchEvent(new Event("open"));
  }

  replay() {
    screen.seek(this.moment?.start ?? 0);
    screen.play();
  }

  step(direction) {
    const { items } = search;
    const at = items.indexOf(this.among(items));
    const next = at < 0 ? (this.#nextToJudge() ?? items[0]) : items[at + direction];
    if (next) this.open(next);
  }

  /** Starts a moment by hand, under the same name as the last one. */
  add(start = screen.frameStart(screen.time), end = start + NEW_SECONDS) {
    const { id: video, duration } = screen.video;
    const sentence = $("#label").value.trim() || search.label;
    start = toMillisecond(clamp(start, 0, duration - 1 / screen.rate));
    this.item = { video };
    this.#take({ video, sentence, start, end: toMillisecond(Math.min(end, duration)) }, { isNew: true });
    this.dispatchEvent(new Event("open"));
  }

  /** Puts an end on the frame that is showing. Away from the open moment, that starts a new one. */
  setEnd(end) {
    const time = screen.frameStart(screen.time) + (end === "end" ? 1 / screen.rate : 0);
    const isInOrder = this.moment && (end === "start" ? time < this.moment.end : time > this.moment.start);
    if (isInOrder && (this.#isNew || this.#rulers.shows(screen.time))) {
      this.#move(end, time, { show: false });
      this.#commit({ reframe: !this.#rulers.shows(time) });
    } else if (end === "start") this.add(time);
    else this.add(Math.max(time - NEW_SECONDS, 0), time);
  }

  nudge(end, seconds) {
    this.#move(end, this.moment[end] + seconds);
    this.#commit({ reframe: !this.#rulers.shows(this.moment[end]) });
  }

  judge(correct) {
    if (!this.moment) return toast("Press I where the moment starts, and O where it ends.");
    this.#verdictToGive = this.moment.sentence ? null : correct;
    if (!this.moment.sentence) {
      this.draw();
      return $("#label").focus();
    }
    const [{ mark, moment }, isHit] = [this, search.isSearchView && !this.#isNew];
    const next = isHit && !mark && this.#nextToJudge();
    this.#isNew = false;
    if (mark?.correct !== correct) marks.change(mark ?? null, asMark(moment, correct));
    const verdict = `Marked ${correct ? "right" : "wrong"}: ${moment.video}, ${times(moment)}.`;
    toast(isHit && !mark && !next ? `${verdict} That was the last one.` : verdict);
    if (next) this.open(next);
  }

  unmark() {
    if (!this.mark) return;
    marks.change(this.mark, null);
    toast("Removed the mark. Z brings it back.");
  }

  draw() {
    if (!this.item) return;
    const { moment, mark } = this;
    const isHere = ({ video }) => video === this.item.video;
    const label = moment?.sentence || search.label;
    const hits = (search.hits ?? []).filter((hit) => hit.found && isHere(hit));
    const marked = marks.all.filter((each) => isHere(each) && (!label || each.sentence === label));
    this.#rulers.draw(moment, [
      ...hits.map((hit) => ({ ...hit, kind: "found" })),
      ...marked.map((each) => ({ ...each, kind: each.correct ? "right" : "wrong" })),
    ]);
    this.#rulers.showTime(screen.time);
    for (const id of ["fields", "verdicts", "alike", "clip"]) $(`#${id}`).hidden = !moment;
    $("#unmark").hidden = !mark;
    $("#right").ariaPressed = mark?.correct === true;
    $("#wrong").ariaPressed = mark?.correct === false;
    $("#hint").textContent = this.#hint();
    const values = moment && { start: clock(moment.start, 2), end: clock(moment.end, 2), label: moment.sentence };
    for (const [id, value] of Object.entries(values ?? {})) {
      if (document.activeElement.id !== id) $(`#${id}`).value = value;
    }
  }

  #hint() {
    if (this.#verdictToGive !== null) return "Marks are saved under a name. Type what you are looking for, then press Enter.";
    if (!this.moment) return "To mark a moment, press I where it starts and O where it ends, or choose New moment.";
    return this.#isNew ? "Set its ends, then mark it Right to save it." : "";
  }

  #take(moment, { isNew = false } = {}) {
    [this.moment, this.#saved] = [moment, moment && { ...moment }];
    [this.#isNew, this.#verdictToGive] = [isNew, null];
    screen.setSpan(isNew ? null : moment); // A new moment's end is yet to be found by watching.
    this.#rulers.frame(screen.video, moment);
    if (!moment) $("#label").value = "";
    this.draw();
  }

  /** In a ranking, the best hit not seen yet. In time order, the one that follows. */
  #nextToJudge() {
    const { items } = search;
    const later = search.view === "every" ? items.slice(items.indexOf(this.among(items)) + 1) : items;
    const isFresh = (hit) => !marks.find(hit) && !this.#watched.some((seen) => isAlike(seen, hit));
    return later.find((hit) => !hit.confirmed && isFresh(hit));
  }

  #move(end, time, { show = true } = {}) {
    const [{ moment }, frame] = [this, 1 / screen.rate];
    const [least, most] = end === "start" ? [0, moment.end - frame] : [moment.start + frame, screen.video.duration];
    moment[end] = toMillisecond(clamp(Math.round(time / frame) * frame, least, most));
    if (show) screen.showFrame(end === "start" ? moment.start : moment.end - frame);
    this.draw();
  }

  #rename() {
    const sentence = $("#label").value.trim().replace(/\s+/g, " ");
    if (!this.moment || (this.mark && !sentence)) return this.draw();
    if (search.hasQuestion && !search.label) search.name(sentence);
    this.moment.sentence = sentence;
    this.#commit();
  }

  /** A mark follows its moment into the file at once. A hit keeps its new ends for exports. */
  #commit({ reframe = false } = {}) {
    const { mark, moment } = this;
    const isChanged = JSON.stringify(moment) !== JSON.stringify(this.#saved);
    const hit = this.among(search.hits ?? []);
    this.#saved = { ...moment };
    if (isChanged && hit && !this.#isNew) Object.assign(hit, { start: moment.start, end: moment.end, isTrimmed: true });
    if (isChanged && mark) marks.change(mark, asMark(moment, mark.correct));
    if (reframe) this.#rulers.frame(screen.video, moment);
    screen.setSpan(this.#isNew ? null : moment);
    search.changed();
  }
}

export const viewer = new Viewer();
