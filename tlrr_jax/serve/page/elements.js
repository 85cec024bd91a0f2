// Makes elements and words. Text goes in as text nodes alone, so no name is ever read as markup.

export const $ = (selector) => document.querySelector(selector);

/** `make("p.note", {title: "…"}, "text", child)`. Children that are false or null are left out. */
export function make(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Lays an element over its span of a bar that stands for `duration`. */
export function place(element, { start, end }, duration) {
  element.style.left = `${(100 * start) / duration}%`;
  element.style.width = `${(100 * (Math.min(end, duration) - start)) / duration}%`;
  return element;
}

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
/** Words as the marks file will give them back. */
export const tidy = (text) => text.normalize().trim().replace(/\s+/g, " ");
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const totalSeconds = (moments) =>
  moments.reduce((sum, { start, end }) => sum + end - start, 0);
export const times = ({ start, end }) => `${clock(start)} – ${clock(end)}`;

export const { clock } = Player;

/** To the hundredth, which tells frames apart. */
export function fineClock(seconds) {
  const hundredths = Math.round(100 * seconds);
  return clock(Math.floor(hundredths / 10) / 10) + (hundredths % 10);
}

/** Seconds of `75.5`, `1:15,5` or `0:01:15.5`, and NaN of anything else. */
export function parseClock(text) {
  if (!/^(\d+:){0,2}\d+([.,]\d*)?$/.test(text.trim())) return NaN;
  return text
    .replace(",", ".")
    .split(":")
    .reduce((sum, part) => 60 * sum + Number(part), 0);
}

export function roughly(seconds) {
  if (seconds < 90) return `${Math.max(Math.round(seconds), 1)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

let toastTimer;

/** One that ends in "…" tells of work under way, and stays until the next. */
export function toast(text) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  if (text.endsWith("…")) return;
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), 1500 + 50 * text.length);
}
