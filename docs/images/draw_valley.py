"""Draws the cartoon videos behind `locate.png`, with a CSV of their moments.

python docs/images/draw_valley.py valley
tlrr train --config=custom --workdir=valley/run --config.train.steps=150 \\
    --config.data.annotations=valley/moments.csv --config.data.features=valley/videos
tlrr locate valley/valley.mp4 "a sailboat drifts across the water" --run valley/run --top 3 \\
    --html valley/page.html
"""

import csv
import random
import sys
from collections.abc import Callable
from pathlib import Path

import av
from PIL import Image, ImageDraw

SIZE, RATE, SECONDS, TRAINING_VIDEOS = (480, 320), 8, 20, 12
Pen = ImageDraw.ImageDraw  # On a canvas of twice the size, which smooths the edges.


def valley(pen: Pen) -> None:
    pen.rectangle((0, 0, 960, 640), "#cfe8f7")
    pen.ellipse((790, 50, 890, 150), "#ffd970")
    pen.polygon([(-80, 400), (170, 170), (420, 400)], "#8fa6c4")
    pen.polygon([(170, 170), (116, 220), (160, 208), (186, 230), (224, 220)], "white")
    pen.polygon([(260, 400), (520, 220), (800, 400)], "#a5b9d2")
    pen.ellipse((520, 310, 1200, 520), "#8cc084")
    pen.rectangle((0, 390, 960, 510), "#5aa7d9")
    pen.rectangle((0, 510, 960, 640), "#79b473")
    pen.rectangle((0, 560, 960, 620), "#59616e")
    for x in range(20, 960, 100):
        pen.rectangle((x, 588, x + 50, 593), "white")


def boat(pen: Pen, share: float) -> None:
    x = 200 + 560 * share
    pen.polygon([(x - 150, 425), (x + 160, 425), (x + 105, 480), (x - 110, 480)], "#8a4b2d")
    pen.polygon([(x - 6, 140), (x - 6, 410), (x - 145, 410)], "white")
    pen.polygon([(x + 8, 180), (x + 8, 410), (x + 135, 410)], "#f26b5b")
    pen.line((x, 125, x, 425), "#4a3326", 8)


def balloon(pen: Pen, share: float) -> None:
    x, y = 380 + 200 * share, 270 - 110 * share
    for side in (-1, 1):
        pen.line((x + side * 60, y + 120, x + side * 24, y + 200), "#4a3326", 4)
    pen.polygon(
        [(x - 110, y + 68), (x + 110, y + 68), (x + 36, y + 160), (x - 36, y + 160)], "#e5484d"
    )
    for width, colour in (130, "#e5484d"), (92, "#ffd970"), (44, "#e5484d"):
        pen.ellipse((x - width, y - 135, x + width, y + 130), colour)
    pen.rounded_rectangle((x - 30, y + 195, x + 30, y + 242), 8, "#8a4b2d")


def bus(pen: Pen, share: float) -> None:
    x = 40 + 420 * share
    pen.rounded_rectangle((x, 400, x + 460, 575), 26, "#f7b91e")
    for left in range(24, 420, 86):
        pen.rounded_rectangle((x + left, 425, x + left + 68, 485), 8, "#dff1fb")
    for left in 60, 320:
        pen.ellipse((x + left, 535, x + left + 80, 615), "#bbb", "#222831", 22)


def rocket(pen: Pen, share: float) -> None:
    x, y = 600, 170 - 160 * share
    pen.polygon([(x - 36, y + 280), (x + 36, y + 280), (x, y + 420)], "#ff9b2e")
    pen.polygon([(x, y + 130), (x - 105, y + 305), (x, y + 255), (x + 105, y + 305)], "#e5484d")
    pen.rounded_rectangle((x - 50, y + 85, x + 50, y + 282), 14, "white", "#59616e", 3)
    pen.polygon([(x, y), (x - 52, y + 95), (x + 52, y + 95)], "#e5484d")
    pen.ellipse((x - 26, y + 120, x + 26, y + 172), "#5aa7d9", "#59616e", 6)


def rain(pen: Pen, share: float) -> None:
    for x in range(180, 800, 44):
        for y in range(200, 500, 80):
            top = y + (900 * share + 3 * x) % 80
            pen.line((x, top, x - 10, top + 36), "#2c5fa8", 6)
    for x, y in (130, 90), (260, 30), (420, 50), (570, 85):
        pen.ellipse((x, y, x + 260, 230), "#66707f")


EVENTS: dict[Callable[[Pen, float], None], tuple[str, ...]] = {
    boat: ("a sailing boat crosses the lake", "a boat sails by", "a yacht glides over the water"),
    balloon: ("a hot-air balloon rises", "a striped balloon takes off", "a balloon drifts away"),
    bus: ("a yellow bus drives past", "a bus goes down the road", "the school bus passes"),
    rocket: ("a rocket lifts off", "a spaceship is launched", "a rocket flies into the sky"),
    rain: ("it starts to rain", "rain falls from a dark cloud", "a storm passes over"),
}


def draw(path: Path, seed: int) -> list[tuple[str, int, int, str]]:
    """Writes a video of four events, and returns their rows."""
    chance = random.Random(seed)
    edges = [0, *(place + chance.randint(-1, 1) for place in (5, 10, 15)), SECONDS]
    events = list(zip(chance.sample(list(EVENTS), 4), edges, edges[1:], strict=False))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, width=SIZE[0], height=SIZE[1])
        for frame in range(SECONDS * RATE):
            image = Image.new("RGB", (960, 640))
            valley(pen := ImageDraw.Draw(image))
            for event, start, end in events:
                if start <= frame / RATE < end:
                    event(pen, (frame / RATE - start) / (end - start))
            container.mux(stream.encode(av.VideoFrame.from_image(image.reduce(2))))
        container.mux(stream.encode())
    return [(path.stem, start, end, chance.choice(EVENTS[event])) for event, start, end in events]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "videos").mkdir(parents=True)
    with (folder / "moments.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["video", "start", "end", "query", "split"])
        for number in range(TRAINING_VIDEOS):
            rows = draw(folder / "videos" / f"day-{number + 1}.mp4", number)
            table.writerows([*row, "train"] for row in rows)
    print(*draw(folder / "valley.mp4", TRAINING_VIDEOS), sep="\n")
