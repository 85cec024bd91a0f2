const urls = new Map();
const players = new Map(); // By the `.detail` that each is in.

// Safari seeks only in a video that it has as a file or a blob.
function urlOf(clip) {
  if (!urls.has(clip)) {
    const text = atob(document.getElementById(clip).content.textContent);
    const bytes = Uint8Array.from(text, (character) => character.charCodeAt(0));
    urls.set(clip, URL.createObjectURL(new Blob([bytes], { type: "video/mp4" })));
  }
  return urls.get(clip);
}

for (const element of document.querySelectorAll("[data-play]")) {
  const { clip, holds, ...span } = JSON.parse(element.dataset.play);
  const [start, end] = holds;
  const player = new Player(element);
  player.show({ ...span, clipAt: () => ({ url: urlOf(clip), start, end }) });
  players.set(element.closest(".detail"), player);
  player.video.classList.add("still", element.dataset.still);
}

// The playheads on a video's timelines follow its player.
document.addEventListener("player:time", ({ target, detail }) => {
  for (const timeline of target.closest(".video").querySelectorAll(".timeline")) {
    const { start, end } = timeline.dataset;
    const share = (detail.time - start) / (end - start);
    const playhead = timeline.querySelector(".playhead");
    playhead.style.left = `${100 * share}%`;
    playhead.hidden = !detail.playing || share < 0 || share > 1;
  }
});

for (const button of document.querySelectorAll(".moment")) {
  const section = button.closest("section");
  const detail = section.querySelector(`.detail[data-rank="${button.dataset.rank}"]`);
  const player = players.get(detail);
  button.addEventListener("keydown", (event) => detail.hidden || player?.press(event));
  button.addEventListener("click", () => {
    const wasChosen = !detail.hidden;
    for (const element of section.querySelectorAll("[data-rank]")) {
      const chosen = element.dataset.rank === button.dataset.rank;
      if (element.matches(".moment")) element.setAttribute("aria-pressed", chosen);
      else element.hidden = !chosen;
      if (!chosen) players.get(element)?.pause();
    }
    if (!player) return;
    if (!wasChosen) player.seek(player.start);
    player.toggle();
    player.element.scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
}
