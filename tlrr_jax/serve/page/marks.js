// The marks as the page shows them: those that are saved, with the changes still on their way.

import { get, post } from "./server.js";

const RETRY_MS = 2000;
const SAME_SECONDS = 0.0015;

export const isSame = (a, b) =>
  Boolean(a && b) &&
  a.video === b.video &&
  a.sentence === b.sentence &&
  Math.max(Math.abs(a.start - b.start), Math.abs(a.end - b.end)) < SAME_SECONDS;

/** Sends "change" when what is shown changes, and "saved" when the file has. */
class Marks extends EventTarget {
  file = null;
  version = null;
  fault = null; // Why the first of `pending` is not saved yet.
  pending = [];
  done = [];
  undone = [];
  all = [];
  #saved = [];
  #changes = 0;

  find(moment) {
    return this.all.find((mark) => isSame(mark, moment));
  }

  async load() {
    const changes = this.#changes;
    const answer = await get("/api/marks");
    if (changes === this.#changes) this.#take(answer); // Else a newer answer is on its way.
  }

  change(before, after) {
    this.undone = [];
    this.done.push(this.#queue({ before, after }));
  }

  undo = () => this.#reverse(this.done, this.undone);
  redo = () => this.#reverse(this.undone, this.done);

  /** Gives up a change that cannot be saved, so that the later ones can be. */
  discard() {
    const [first] = this.pending;
    first.isDiscarded = true;
    this.done = this.done.filter((change) => change !== first);
    first.wake?.();
  }

  #reverse(from, to) {
    const last = from.pop();
    if (last) to.push(this.#queue({ before: last.after, after: last.before, reverses: last }));
    return last;
  }

  #queue(change) {
    this.#changes += 1;
    if (this.pending.push(change) === 1) this.#sendAll();
    this.#show();
    return change;
  }

  async #sendAll() {
    for (let change; (change = this.pending[0]);) {
      // The file knows best what a change replaced: another tab's mark, or a row with notes.
      if (change.reverses) change.after = change.reverses.before;
      const { before, after } = change;
      let answer;
      try {
        if (!change.isDiscarded)
          answer = await post("/api/marks", { file: this.file, before, after });
      } catch (error) {
        this.fault = error.message;
        change.isRepeated = true;
        this.#show();
        await new Promise((wake) => setTimeout((change.wake = wake), RETRY_MS));
        continue;
      }
      if (answer && !change.isRepeated) change.before = answer.was;
      this.fault = null;
      this.pending.shift();
      if (answer) this.#take(answer);
      else this.#show();
    }
  }

  #take({ version, marks }) {
    const isNews = JSON.stringify(marks) !== JSON.stringify(this.#saved);
    [this.version, this.#saved] = [version, marks];
    this.#show();
    if (isNews) this.dispatchEvent(new Event("saved"));
  }

  #show() {
    const apply = (marks, { before, after }) => [
      ...marks.filter((mark) => !isSame(mark, before) && !isSame(mark, after)),
      ...(after ? [after] : []),
    ];
    this.all = this.pending.reduce(apply, this.#saved);
    this.dispatchEvent(new Event("change"));
  }
}

export const marks = new Marks();

addEventListener("beforeunload", (event) => marks.pending.length && event.preventDefault());
