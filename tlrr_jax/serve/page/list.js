// Draws the list: hits, occurrences, marks or videos, and what to say when there are none.

import { $, clock, counted, make, place, roughly, times, totalSeconds } from "./elements.js";
import { marks } from "./marks.js";
import { search } from "./search.js";
import { still } from "./server.js";
import { viewer } from "./viewer.js";

const MOST_CARDS = 240; // At a time, so that thousands of occurrences draw quickly.

let room = MOST_CARDS;
let cards = new Map(); // By item.
let spares = new Map(); // The cards of the last drawing by what they show, so that nothing flickers.
let isPressed = false; // A card that is moved between press and release would get no click.

search.addEventListener("restart", () => (room = MOST_CARDS));
$("#list").onpointerdown = ({ button }) => (isPressed = !button);
for (const name of ["pointerup", "pointercancel"]) {
  addEventListener(name, () => isPressed && setTimeout(() => ((isPressed = false), drawList())));
}

function badge(item) {
  if (item.start === undefined) return null;
  const isRight = marks.find(item)?.correct ?? (item.confirmed || undefined);
  if (isRight !== undefined) {
    return make(`span.badge.${isRight ? "right" : "wrong"}`, {}, isRight ? "✓ Right" : "✕ Wrong");
  }
  if (!item.found || item.confidence == null) return null;
  const title = "The chance that this is the event, with about the right start and end";
  return make("span.badge", { title }, `${Math.round(100 * item.confidence)}%`);
}

function newCard(item, video) {
  const isWhole = item.start === undefined;
  const middle = isWhole ? video.duration / 2 : Math.max((item.start + item.end) / 2, 0);
  return make(
    "button.hit",
    {},
    make("span.picture", {}, still(video, middle), make("span")),
    !isWhole && make("span.where", {}, place(make("i"), item, video.duration)),
    make("span.name", { title: item.video }, item.video),
    make("span.note", {}, isWhole ? clock(video.duration) : times(item)),
    item.line && make("q.note", { title: item.line }, item.line),
  );
}

function card(item) {
  const video = search.videos.get(item.video);
  if (!video) return null;
  const shows = JSON.stringify([video.id, video.fingerprint, item.start, item.end, item.line]);
  const button = spares.get(shows) ?? newCard(item, video);
  spares.delete(shows);
  button.querySelector(".picture > span").replaceChildren(badge(item) ?? "");
  cards.set(item, Object.assign(button, { shows, onclick: () => viewer.open(item) }));
  return button;
}

const grid = (items) => make("div.grid", {}, items.map(card));
const heading = (text, note) => make("h3", {}, text, " ", make("span.note", {}, note));
const empty = (title, ...rest) =>
  make("div.empty", {}, make("h3", {}, title), make("p.note", {}, rest));
const button = (text, onclick) => make("button.more", { onclick }, text);
const inAll = (items, noun) =>
  `${counted(items.length, noun)}, ${clock(totalSeconds(items))} in all`;

function best(items) {
  const { true: found = [], false: others = [] } = Object.groupBy(items, (hit) => hit.found);
  const among = `${counted(search.searched, "video")}`;
  const advice =
    "Try other words, or drop a picture of it. Marking a near miss also teaches the search.";
  return {
    summary: found.length
      ? `${counted(found.length, "moment")} found in ${among}`
      : `Not found in ${among}`,
    parts: [
      found.length ? grid(found) : empty("Not found", advice),
      others.length && heading("Closest others", "Places to check, not answers"),
      others.length && grid(others),
      items.length && button("Show more", () => search.showMore()),
    ],
  };
}

function totals(byVideo) {
  const row = ([id, events]) => {
    const { duration } = search.videos.get(id);
    const spans = events.map((event) => place(make("i"), event, duration));
    const seconds = totalSeconds(events);
    const figures = [
      String(events.length),
      clock(seconds),
      `${Math.round((100 * seconds) / duration)}%`,
    ];
    return make(
      "tr",
      {},
      make(
        "th",
        { scope: "row" },
        make("button.link", { onclick: () => viewer.open(events[0]) }, id),
      ),
      make("td", {}, make("div.track.answer", {}, spans)),
      figures.map((figure) => make("td", {}, figure)),
    );
  };
  const names = ["Video", "When", "Count", "Total", "Share"].map((name) => make("th", {}, name));
  const rows = [...byVideo].filter(([id]) => search.videos.has(id)).map(row);
  const table = make(
    "table",
    {},
    make("thead", {}, make("tr", {}, names)),
    make("tbody", {}, rows),
  );
  return make("div.totals", {}, table);
}

function every(items, shown) {
  const seen = items.filter((event) => !event.line); // A mention is no occurrence.
  const said =
    seen.length < items.length ? `. Said ${counted(items.length - seen.length, "time")}` : "";
  const byVideo = Map.groupBy(seen, (event) => event.video);
  const advice =
    "Best matches shows the closest moments. Mark one as right, and more may be found.";
  return {
    summary: `${inAll(seen, "occurrence")}, in ${byVideo.size} of ${counted(search.searched, "video")}${said}`,
    parts: items.length
      ? [seen.length && totals(byVideo), grid(shown)]
      : [empty("No occurrence was found", advice)],
  };
}

function marked(items, shown) {
  const parts = [...Map.groupBy(shown, (mark) => mark.sentence)].flatMap(([sentence, own]) => {
    const all = items.filter((mark) => mark.sentence === sentence);
    const right = all.filter((mark) => mark.correct);
    const ask = () => search.ask({ sentence, like: [], name: "" }, "best");
    const note = `${right.length} right, ${clock(totalSeconds(right))} in all; ${all.length - right.length} wrong`;
    return [heading(make("button.link", { onclick: ask }, sentence), note), grid(own)];
  });
  const advice =
    "Open a hit, and press Y if it is right or N if it is wrong. The search learns from both.";
  return {
    summary: `Saved in ${marks.file}`,
    parts: items.length ? parts : [empty("Nothing is marked yet", advice)],
  };
}

function videos(items, shown) {
  const seconds = [...search.videos.values()].reduce((sum, video) => sum + video.duration, 0);
  const skipped = Object.entries(search.status.skipped).flatMap(([why, files]) =>
    files.map((name) => [name, why]),
  );
  const reasons = skipped.map(([name, why]) => make("li", {}, `${name}: ${why}`));
  const advice =
    "Describe it above, or drop a picture of it. Or open a video, and mark it by hand.";
  return {
    summary: items.length ? `${counted(items.length, "video")}, ${roughly(seconds)} in all` : "",
    parts: [
      skipped.length &&
        make(
          "details.warning",
          {},
          make("summary", {}, `${counted(skipped.length, "file")} left out`),
          make("ul", {}, reasons),
        ),
      !items.length
        ? noVideos()
        : !search.hasQuestion && empty("What are you looking for?", advice),
      grid(shown),
    ],
  };
}

function noVideos() {
  const advice =
    "Each video can be searched as soon as it is indexed. The very first start also downloads the encoder.";
  return search.status.isIndexing
    ? empty("The first video is being indexed", advice)
    : empty("There are no videos to search", "None could be read. The Videos list says why.");
}

/** What stands in for a search's answer while there is none. */
function unanswered() {
  if (!search.hasQuestion)
    return empty("What are you looking for?", "Describe it above, or drop a picture of it.");
  if (search.fault)
    return empty(
      "The search failed",
      search.fault,
      button("Try again", () => search.run()),
    );
  if (!search.videos.size) return noVideos();
  if (search.hits && search.searched) return null;
  if (!search.status.isWarm && !search.searched)
    return empty("Getting ready", "The first search loads the model. Later ones are quick.");
  return make(
    "div.grid",
    {},
    Array.from({ length: 6 }, () => make("span.picture")),
  );
}

export function drawList() {
  if (!search.status || isPressed) return;
  const hadFocus = $("#list").contains(document.activeElement);
  const focused = [...cards.values()].indexOf(document.activeElement);
  const [isUnfolded, scrolled] = [$("#list details")?.open, $("#list .totals")?.scrollTop];
  [spares, cards] = [new Map(Array.from(cards.values(), (each) => [each.shows, each])), new Map()];
  const { items, view } = search;
  const standIn = search.isSearchView && unanswered();
  const { summary = "", parts } = standIn
    ? { parts: [standIn] }
    : { best, every, marks: marked, videos }[view](items, items.slice(0, room));
  if (view !== "best" && items.length > room) {
    parts.push(button("Show more", () => ((room += MOST_CARDS), drawList())));
  }
  $("#list").replaceChildren(...parts.filter(Boolean));
  $("#list details")?.toggleAttribute("open", Boolean(isUnfolded));
  $("#list .totals")?.scrollTo(0, scrolled ?? 0);
  $("#list").ariaBusy = search.isBusy;
  $("#summary").textContent = summary || (search.isBusy ? "Searching…" : "");
  showCurrent();
  if (hadFocus) ([...cards.values()][focused] ?? $("#list .more"))?.focus({ preventScroll: true });
}

export function showCurrent({ scroll = false } = {}) {
  const current = viewer.among([...cards.keys()]);
  for (const [item, button] of cards) button.ariaCurrent = item === current;
  if (scroll) cards.get(current)?.scrollIntoView({ block: "nearest" });
}

export const focusCurrent = () => $("#list [aria-current=true]")?.focus();
