// What is being asked, and the list that answers it. The address bar holds the question.

import { tidy } from "./elements.js";
import { isSame, marks } from "./marks.js";
import { post } from "./server.js";

const PAGE = 12;
const SEARCHES = ["best", "every"];

export const overlap = (a, b) => Math.min(a.end, b.end) - Math.max(a.start, b.start);

/** Whether two moments are much the same stretch of one video. */
export const isAlike = (a, b) =>
  a.video === b.video && overlap(a, b) > 0.5 * Math.min(a.end - a.start, b.end - b.start);

/** Sends "change" whenever the list or its state does. */
class Search extends EventTarget {
  videos = new Map();
  status = null;
  question = { sentence: "", like: [], name: "", only: "", join: 0 };
  view = "videos";
  top = PAGE;
  hits = null; // Until the first answer to this question.
  searched = 0; // How many videos that answer covers.
  fault = null;
  isBusy = false;
  #isOutdated = false;
  #asked = 0;

  get hasQuestion() {
    return Boolean(this.question.sentence || this.question.like.length);
  }

  get isSearchView() {
    return SEARCHES.includes(this.view);
  }

  /** What this search's marks are called. A search by example has no name until it is given one. */
  get label() {
    return this.question.sentence || this.question.name;
  }

  /** What the list shows, in order. Each has `video`, and `start` and `end` unless it is whole. */
  get items() {
    if (this.view === "videos") return Array.from(this.videos.keys(), (video) => ({ video }));
    if (this.view === "marks") {
      const order = new Intl.Collator(undefined, { numeric: true }).compare;
      const rank = ({ sentence }) => Number(sentence !== this.label);
      return marks.all.toSorted(
        (a, b) =>
          rank(a) - rank(b) ||
          order(a.sentence, b.sentence) ||
          b.correct - a.correct ||
          order(a.video, b.video) ||
          a.start - b.start,
      );
    }
    const hits = this.hits ?? [];
    return [...hits.filter((hit) => hit.found), ...hits.filter((hit) => !hit.found)];
  }

  ask(changes, view) {
    this.question = { ...this.question, ...changes };
    this.#restart(view ?? (!this.hasQuestion ? "videos" : this.isSearchView ? this.view : "best"));
    this.#remember("pushState");
  }

  /** Names a search by example, so that its marks count for it. */
  name(name) {
    this.question.name = name;
    for (const hit of this.hits ?? []) hit.sentence = name;
    this.#remember("replaceState");
  }

  restore() {
    const given = new URLSearchParams(location.search);
    const text = (name) => tidy(given.get(name) ?? "");
    const like = history.state?.like ?? [];
    const join = Math.max(Number(given.get("join")), 0) || 0;
    this.question = { sentence: text("q"), name: text("name"), only: text("only"), like, join };
    const isKnown = [...SEARCHES, "marks", "videos"].includes(given.get("view"));
    this.#restart(isKnown ? given.get("view") : this.hasQuestion ? "best" : "videos");
  }

  showMore() {
    this.top += PAGE;
    this.run();
  }

  /** One request is under way at a time. Whatever changes meanwhile is asked once, after it. */
  async run() {
    this.#isOutdated = true;
    while (this.#isOutdated && !this.isBusy && this.hasQuestion && this.isSearchView) {
      const [asked, searched, every] = [this.#asked, this.videos.size, this.view === "every"];
      [this.#isOutdated, this.isBusy] = [false, true];
      this.changed();
      const answer = await post("/api/search", { ...this.question, every, top: this.top }).then(
        (hits) => ({ hits: hits.map((hit) => this.#asShown(hit)), searched, fault: null }),
        (error) => ({ fault: error.message }),
      );
      this.isBusy = false;
      if (asked === this.#asked) Object.assign(this, answer);
    }
    this.changed();
  }

  changed() {
    this.dispatchEvent(new Event("change"));
  }

  /** Ends that were dragged stay where they were put, though the ranking is made anew. */
  #asShown(hit) {
    const trimmed = !hit.confirmed && this.hits?.find((old) => old.isTrimmed && isAlike(old, hit));
    const ends = trimmed && { start: trimmed.start, end: trimmed.end, isTrimmed: true };
    // The search also honours marks that were made under other wordings of its sentence.
    const wordings = marks.all.filter(
      (mark) => hit.confirmed && isSame(mark, { ...hit, sentence: mark.sentence }),
    );
    const mark =
      wordings.find((each) => each.sentence === this.label) ??
      wordings.find((each) => each.correct);
    return { ...hit, ...ends, sentence: mark?.sentence ?? this.label };
  }

  #restart(view) {
    Object.assign(this, { view, top: PAGE, hits: null, fault: null });
    this.#asked += 1;
    this.dispatchEvent(new Event("restart"));
    this.run();
  }

  #remember(how) {
    const { sentence, name, only, like, join } = this.question;
    const values = Object.entries({ q: sentence, name, only, join, view: this.view });
    history[how]({ like }, "", `?${new URLSearchParams(values.filter(([, value]) => value))}`);
  }
}

export const search = new Search();
