// The export dialog. It sends the list as it is shown, with the ends as they were dragged.

import { $, counted, make, toast } from "./elements.js";
import { marks } from "./marks.js";
import { search } from "./search.js";
import { download } from "./server.js";

const dialog = $("#exporting");
const form = dialog.querySelector("form");
const warning = dialog.querySelector(".warning");

let offered = [];

/** The lists that can be exported now. What is marked wrong is in none of them. */
export function exportable() {
  const right = marks.all
    .filter((mark) => mark.correct)
    .map((mark) => ({ ...mark, confirmed: true }));
  const inOrder = (list) =>
    list.toSorted(
      (a, b) => a.video.localeCompare(b.video, undefined, { numeric: true }) || a.start - b.start,
    );
  const hits = search.isSearchView
    ? search.items.filter((hit) => marks.find(hit)?.correct !== false)
    : [];
  const name = search.label || "like the example";
  const named = hits.map((hit) => ({ ...hit, sentence: name }));
  const own = right.filter((mark) => mark.sentence === search.label);
  const lists = [
    ["The hits that were found", name, named.filter((hit) => hit.found)],
    named.some((hit) => !hit.found) && [
      "All that are shown",
      name,
      named.map((hit) => ({ ...hit, found: true })),
    ],
    own.length < right.length && [`Marked right for “${name}”`, name, inOrder(own)],
    ["All that are marked right", "marks", inOrder(right)],
  ];
  return lists
    .filter((list) => list && list[2].length)
    .map(([title, name, moments]) => ({ title, name, moments }));
}

export function openExport() {
  offered = exportable();
  if (!offered.length)
    return toast("There is nothing to export yet. Search, or mark a moment as right.");
  const options = offered.map(({ title, moments }) =>
    make("option", {}, `${title} (${moments.length})`),
  );
  form.which.replaceChildren(...options);
  warning.hidden = true;
  dialog.showModal();
}

form.onsubmit = async (event) => {
  const { submitter } = event;
  if (submitter.value !== "save") return;
  event.preventDefault();
  const { name, moments } = offered[form.which.selectedIndex];
  const asked = { format: form.format.value, pad: Number(form.pad.value), name, moments };
  submitter.disabled = true;
  try {
    toast(
      `Exported ${counted(moments.length, "moment")} as ${await download("/api/export", asked)}.`,
    );
    dialog.close();
  } catch (error) {
    Object.assign(warning, { textContent: error.message, hidden: false });
  }
  submitter.disabled = false;
};
