// Starts the page: the search box, pictures as examples, and keeping up with the app.

import "./actions.js";
import { $, counted, make, roughly, tidy, times, toast } from "./elements.js";
import { drawList, showCurrent } from "./list.js";
import { marks } from "./marks.js";
import { search } from "./search.js";
import { get, post, still } from "./server.js";
import { viewer } from "./viewer.js";

const POLL_MS = 1000;

const pictures = new Map(); // The address of each dropped picture, by its name in the app.
const typed = () => tidy($("#sentence").value);

function chip(example) {
  const video = search.videos.get(example.video);
  const title = example.picture ? "this picture" : `${example.video}, ${times(example)}`;
  const remove = () =>
    search.ask({ like: search.question.like.filter((each) => each !== example) });
  return make(
    "button.chip",
    {
      type: "button",
      title: `Like ${title}. Click to remove`,
      ariaLabel: `Stop searching for ${title}`,
      onclick: remove,
    },
    video && still(video, (example.start + example.end) / 2),
    pictures.has(example.picture) && make("img", { src: pictures.get(example.picture), alt: "" }),
    "✕",
  );
}

function drawQuestion() {
  const { sentence, like, only, join } = search.question;
  $("#sentence").value = sentence;
  $("#sentence").placeholder = like.length
    ? "Add words, if you like"
    : "Describe a moment, or drop a picture";
  $("#examples").replaceChildren(...like.map(chip));
  [$("#only").value, $("#join").value] = [only, join];
  document.title = [search.label, "tlrr"].filter(Boolean).join(" · ");
}

function draw() {
  for (const tab of document.querySelectorAll("[data-view]"))
    tab.ariaPressed = tab.dataset.view === search.view;
  $("#joining").hidden = search.view !== "every";
  $("#only").hidden = !(search.isSearchView && search.status?.hasSubtitles);
  $("#refresh").hidden = search.view !== "videos";
  $("#undo").disabled = $("#undo-here").disabled = !marks.done.length;
  $("#mark-count").textContent = marks.all.length || "";
  const newer = search.hits && search.searched ? search.videos.size - search.searched : 0;
  $("#newer").hidden = newer <= 0 || search.isBusy;
  $("#newer span").textContent = `${counted(newer, "more video")} can be searched now.`;
  $("#unsaved").hidden = !marks.fault;
  $("#unsaved span").textContent =
    `${counted(marks.pending.length, "change")} not saved yet. Still trying. ${marks.fault}`;
  drawList();
  viewer.draw();
}

function drawStatus({ name, isIndexing, done, total, secondsLeft }) {
  const left = secondsLeft == null ? "" : `, about ${roughly(secondsLeft)} left`;
  $("#library").textContent = name;
  $("#refresh").disabled = isIndexing;
  $("#indexing").hidden = !isIndexing || done >= total;
  Object.assign($("#indexing progress"), { max: total || 1, value: done });
  $("#indexing span").textContent =
    `Indexed ${done} of ${counted(total, "video")}${left}. You can search those already.`;
}

async function catchUp() {
  const [old, status] = [search.status, await get("/api/status")];
  if (old?.libraryVersion !== status.libraryVersion) {
    search.videos = new Map((await get("/api/videos")).map((video) => [video.id, video]));
  }
  marks.file ??= status.marksFile;
  search.status = status;
  drawStatus(status);
  const [before, now] = [old, status].map((each) =>
    JSON.stringify([
      each?.libraryVersion,
      each?.isIndexing,
      each?.isWarm,
      each?.hasSubtitles,
      each?.skipped,
    ]),
  );
  if (!old) search.restore();
  // Results are not shuffled under someone who is using them.
  else if (before !== now && search.hits && !search.searched) search.run();
  else if (before !== now) search.changed();
  if (status.marksVersion !== marks.version && !marks.pending.length) await marks.load();
  if (status.fault) throw new Error(`Indexing has stopped. ${status.fault}`);
}

async function poll() {
  if (!document.hidden || !search.status) {
    const fault = await catchUp().then(
      () => "",
      (error) => error.message,
    );
    if ($("#fault").textContent !== fault)
      Object.assign($("#fault"), { textContent: fault, hidden: !fault });
  }
  setTimeout(poll, POLL_MS);
}

async function searchByPictures(files) {
  const images = [...files].filter((file) => file.type.startsWith("image/"));
  if (!images.length)
    return toast("That is not a picture. To search by a clip, open it here and press F.");
  toast("Reading the picture…");
  try {
    const like = [...search.question.like];
    for (const file of images) {
      const { picture } = await post("/api/pictures", file);
      pictures.set(picture, URL.createObjectURL(file));
      if (!like.some((each) => each.picture === picture)) like.push({ picture });
    }
    // Words that were searched before belong to another question. Newly typed ones go with this.
    const isFresh = !search.question.like.length && typed() === search.question.sentence;
    viewer.close();
    search.ask({ like, sentence: isFresh ? "" : typed(), ...(isFresh && { name: "", only: "" }) });
    $("#sentence").blur();
    toast("");
  } catch (error) {
    toast(error.message);
  }
}

$("#ask").onsubmit = (event) => {
  event.preventDefault();
  viewer.close();
  search.ask({ sentence: typed() });
  if (search.hasQuestion) document.activeElement.blur(); // So that single keys work.
};
for (const tab of document.querySelectorAll("[data-view]")) {
  tab.onclick = () => search.ask({ sentence: typed() }, tab.dataset.view);
}
$("#only").onchange = () => search.ask({ only: $("#only").value });
$("#join").onchange = () => search.ask({ join: Math.max(Number($("#join").value), 0) });
$("#newer button").onclick = () => search.run();
$("#unsaved button").onclick = () => marks.discard();
$("#refresh").onclick = () =>
  post("/api/refresh").then(
    () => toast("Looking for new videos."),
    (error) => toast(error.message),
  );

$("#pick").onclick = () => $("#picture").click();
$("#picture").onchange = ({ target }) =>
  searchByPictures(target.files).then(() => (target.value = ""));
addEventListener(
  "paste",
  ({ clipboardData: { files } }) => files.length && searchByPictures(files),
);
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("#drop").hidden = false;
});
$("#drop").ondragleave = () => ($("#drop").hidden = true);
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  $("#drop").hidden = true;
  searchByPictures(event.dataTransfer.files);
});

addEventListener("popstate", () => search.restore());
search.addEventListener("restart", drawQuestion);
search.addEventListener("change", draw);
marks.addEventListener("change", draw);
marks.addEventListener("saved", () => {
  const sentences = new Set(marks.all.map((mark) => mark.sentence));
  $("#labels").replaceChildren(...Array.from(sentences, (value) => make("option", { value })));
  search.run();
});
viewer.addEventListener("open", () => showCurrent({ scroll: true }));
poll();
