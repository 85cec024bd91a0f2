const urls = new Map();

// Safari seeks only in a video that it has as a file or a blob.
function urlOf(clip) {
  if (!urls.has(clip)) {
    const text = atob(document.getElementById(clip).content.textContent);
    const bytes = Uint8Array.from(text, (character) => character.charCodeAt(0));
    urls.set(clip, URL.createObjectURL(new Blob([bytes], { type: "video/mp4" })));
  }
  return urls.get(clip);
}

// Moves the playheads along with the clip, and pauses it at the moment's end.
function follow(video) {
  const time = Number(video.dataset.origin) + video.currentTime;
  for (const timeline of video.closest(".video").querySelectorAll(".timeline")) {
    const share = (time - timeline.dataset.start) / (timeline.dataset.end - timeline.dataset.start);
    const playhead = timeline.querySelector(".playhead");
    playhead.style.left = `${100 * share}%`;
    playhead.hidden = video.paused || share < 0 || share > 1;
  }
  if (video.paused) return;
  if (time >= video.dataset.end) video.pause();
  requestAnimationFrame(() => follow(video));
}

function rewind(video) {
  video.currentTime = video.dataset.start - video.dataset.origin;
}

function choose(section, rank) {
  for (const video of document.querySelectorAll("video")) video.pause();
  for (const element of section.querySelectorAll("[data-rank]")) {
    const chosen = element.dataset.rank === rank;
    if (element.matches(".moment")) element.setAttribute("aria-pressed", chosen);
    else element.hidden = !chosen;
  }
  const video = section.querySelector(`.detail[data-rank="${rank}"] video`);
  if (!video) return;
  if (!video.src) video.src = urlOf(video.dataset.clip);
  video.hidden = false;
  rewind(video);
  video.scrollIntoView({ block: "nearest", behavior: "smooth" });
  video.play().catch(() => {}); // Rejected if another moment is chosen before this one starts.
}

for (const button of document.querySelectorAll(".moment, .play")) {
  const { rank } = button.closest("[data-rank]").dataset;
  button.addEventListener("click", () => choose(button.closest("section"), rank));
}
for (const video of document.querySelectorAll("video")) {
  video.addEventListener("play", () => {
    if (Number(video.dataset.origin) + video.currentTime >= video.dataset.end) rewind(video);
    follow(video);
  });
}
