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

/** Lays an element over a span of a ruler that runs from `first` to `last`. */
export function place(element, { start, end }, first, last) {
  const share = (seconds) => `${(100 * seconds) / (last - first)}%`;
  element.style.left = share(start - first);
  if (end !== undefined) element.style.width = share(Math.min(end, last) - start);
  return element;
}

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const totalSeconds = (moments) => moments.reduce((sum, { start, end }) => sum + end - start, 0);
export const times = ({ start, end }) => `${clock(start)} – ${clock(end)}`;

export function clock(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** Seconds of `75.5`, `1:15,5` or `0:01:15.5`, and NaN of anything else. */
export function parseClock(text) {
  if (!/^(\d+:){0,2}\d+([.,]\d*)?$/.test(text.trim())) return NaN;
  return text.replace(",", ".").split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
}

export function roughly(seconds) {
  if (seconds < 90) return `${Math.max(Math.round(seconds), 1)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

let toastTimer;

export function toast(text) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), 1500 + 50 * text.length);
}
