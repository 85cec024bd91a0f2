// The open moment: watching it, moving its ends, and marking it.

import { $, clamp, fineClock, parseClock, tidy, times, toast } from "./elements.js";
import { marks } from "./marks.js";
import { screen } from "./screen.js";
import { isAlike, overlap, search } from "./search.js";

const NEW_SECONDS = 3;

const asMark = ({ video, sentence, start, end }, correct) => ({
  video,
  sentence,
  start,
  end,
  correct,
});
const toMillisecond = (seconds) => Math.round(seconds * 1000) / 1000;

/** Sends "open" when another item is shown, or none. */
class Viewer extends EventTarget {
  item = null; // As it was in the list.
  moment = null; // With its ends and label as they are now. A whole video has none.
  #saved = null; // The moment as it was before the edit that is under way.
  #isNew = false;
  #isOpenEnded = false; // A new moment keeps ahead of the playhead until its end is set.
  #verdictToGive = null; // While a name for it is being typed.
  #lastLabel = "";
  #watched = [];

  constructor() {
    super();
    $("#player").addEventListener("player:span", ({ detail }) => {
      if (!this.moment) this.add();
      this.#setEnds(detail);
    });
    $("#player").addEventListener("player:time", () => {
      if (!this.#isOpenEnded || !screen.playing || screen.time < this.moment.end - 1) return;
      const end = Math.min(screen.time + NEW_SECONDS, screen.duration);
      if (end > this.moment.end + 0.001) this.#setEnds({ end }, { isOpenEnded: true });
    });
    search.addEventListener("restart", () => (this.#watched = []));
    for (const end of ["start", "end"]) {
      $(`#${end}`).onchange = ({ target }) => {
        const time = parseClock(target.value);
        if (Number.isNaN(time)) toast("Write a time as 75.5 or 1:15.5.");
        else if (end === "end" && time <= this.moment.start)
          toast("The end must come after the start.");
        else {
          // A start beyond the end takes that along, so that the two can be typed in order.
          const later = end === "start" && time >= this.moment.end && { end: time + NEW_SECONDS };
          this.#setEnds({ [end]: time, ...later });
          screen.pause();
          screen.seek(this.moment[end]);
        }
        target.value = fineClock(this.moment[end]);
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
    const shared = (item) => overlap(item, this.moment);
    return (
      own.find((item) => item === this.item || item.start === undefined) ??
      named.find((item) => item.start === this.moment.start && item.end === this.moment.end) ??
      named.filter((item) => isAlike(item, this.moment)).sort((a, b) => shared(b) - shared(a))[0]
    );
  }

  open(item) {
    const video = search.videos.get(item.video);
    if (!video) return;
    [this.item, $("#viewer").hidden, $("#title").textContent] = [item, false, item.video];
    this.#isOpenEnded = false;
    screen.open(video, {
      start: Math.max(item.start ?? 0, 0),
      end: Math.min(item.end ?? Infinity, video.duration),
    });
    this.#take(item.start === undefined ? null : asMark(item));
    if (this.moment) this.#watched.push(item);
    $("#viewer").focus({ preventScroll: true });
    this.dispatchEvent(new Event("open"));
  }

  close() {
    [this.item, this.moment, this.#isOpenEnded, $("#viewer").hidden] = [null, null, false, true];
    screen.close();
    this.dispatchEvent(new Event("open"));
  }

  step(direction) {
    const { items } = search;
    const at = items.indexOf(this.among(items));
    const next = at < 0 ? (this.#nextToJudge() ?? items[0]) : items[at + direction];
    if (next) this.open(next);
  }

  /** Starts a moment by hand. It shows what is searched for, or else what the last one did. */
  add(start = screen.frameStart) {
    this.item = { video: this.item.video };
    this.#take(
      { ...this.item, sentence: search.label || this.#lastLabel, start, end: start },
      true,
    );
    this.#setEnds({ start, end: start + NEW_SECONDS }, { isOpenEnded: true });
    this.dispatchEvent(new Event("open"));
  }

  /** Puts an end on the frame that is showing. Away from the open moment, that starts a new one. */
  setEnd(end) {
    const { moment } = this;
    const time = screen.frameStart + (end === "end" ? screen.frameSeconds : 0);
    const isInOrder = moment && (end === "start" ? time < moment.end : time > moment.start);
    const isNear = screen.near[0] <= screen.time && screen.time <= screen.near[1];
    if (!isInOrder || !(this.#isNew || isNear))
      this.add(end === "start" ? time : time - NEW_SECONDS);
    this.#setEnds({ [end]: time }, { isOpenEnded: this.#isOpenEnded && end === "start" });
  }

  judge(correct) {
    if (!this.moment) return toast("Press I where the moment starts, and O where it ends.");
    this.#verdictToGive = this.moment.sentence ? null : correct;
    if (!this.moment.sentence) {
      this.draw();
      return $("#label").focus();
    }
    const { mark, moment } = this;
    const isHit = search.isSearchView && !this.#isNew && !mark;
    const next = isHit && this.#nextToJudge();
    if (mark?.correct !== correct) marks.change(mark ?? null, asMark(moment, correct));
    this.#lastLabel = moment.sentence;
    const verdict = `Marked ${correct ? "right" : "wrong"}: ${moment.video}, ${times(moment)}.`;
    toast(isHit && !next ? `${verdict} That was the last one.` : verdict);
    if (next) this.open(next);
    else if (this.#isNew) this.#watchOn();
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
    screen.drawOthers([
      ...hits.map((hit) => ({ ...hit, kind: "found" })),
      ...marked.map((each) => ({ ...each, kind: each.correct ? "right" : "wrong" })),
    ]);
    for (const id of ["fields", "verdicts", "alike", "clip"]) $(`#${id}`).hidden = !moment;
    $("#unmark").hidden = !mark;
    $("#right").ariaPressed = mark?.correct === true;
    $("#wrong").ariaPressed = mark?.correct === false;
    $("#hint").textContent = this.#hint();
    const values = moment && {
      start: fineClock(moment.start),
      end: fineClock(moment.end),
      label: moment.sentence,
    };
    for (const [id, value] of Object.entries(values ?? {})) {
      if (document.activeElement.id !== id) $(`#${id}`).value = value;
    }
  }

  #hint() {
    if (this.#verdictToGive !== null)
      return "Marks are saved under a name. Type what you are looking for, then press Enter.";
    if (!this.moment)
      return "To mark a moment, press I where it starts and O where it ends, or choose New moment.";
    return this.#isNew ? "Set its ends, then mark it Right to save it." : "";
  }

  #take(moment, isNew = false) {
    [this.moment, this.#saved] = [moment, moment && { ...moment }];
    [this.#isNew, this.#isOpenEnded, this.#verdictToGive] = [isNew, false, null];
    this.draw();
  }

  /** After a mark by hand, the video goes on to where the next one may be. */
  #watchOn() {
    this.#take(null);
    screen.setSpan(0, screen.duration);
    if (screen.time < screen.duration - 1) screen.play();
  }

  /** In a ranking, the best hit not seen yet. In time order, the one that follows. */
  #nextToJudge() {
    const { items } = search;
    const later =
      search.view === "every" ? items.slice(items.indexOf(this.among(items)) + 1) : items;
    const isFresh = (hit) => !marks.find(hit) && !this.#watched.some((seen) => isAlike(seen, hit));
    return later.find((hit) => !hit.confirmed && isFresh(hit));
  }

  /** They land on frames, inside the video, and at least a frame apart. */
  #setEnds({ start = this.moment.start, end = this.moment.end }, { isOpenEnded = false } = {}) {
    const { frameSeconds: frame, duration } = screen;
    const onFrame = (time, least, most) =>
      toMillisecond(clamp(Math.round(time / frame) * frame, least, most));
    this.moment.start = onFrame(start, 0, Math.max(Math.min(end, duration) - frame, 0));
    this.moment.end = onFrame(end, this.moment.start + frame, duration);
    this.#isOpenEnded = isOpenEnded;
    screen.setSpan(this.moment.start, this.moment.end);
    this.#commit();
  }

  #rename() {
    const sentence = tidy($("#label").value);
    if (!this.moment || (this.mark && !sentence)) return this.draw();
    if (search.hasQuestion && !search.label) search.name(sentence);
    this.moment.sentence = sentence;
    this.#commit();
  }

  /** A mark follows its moment into the file at once. A hit keeps its new ends for exports. */
  #commit() {
    const { mark, moment } = this;
    const isChanged = JSON.stringify(moment) !== JSON.stringify(this.#saved);
    const hit = this.among(search.hits ?? []);
    this.#saved = { ...moment };
    if (isChanged && hit && !this.#isNew)
      Object.assign(hit, { start: moment.start, end: moment.end, isTrimmed: true });
    if (isChanged && mark) marks.change(mark, asMark(moment, mark.correct));
    search.changed();
  }
}

export const viewer = new Viewer();
