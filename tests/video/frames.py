"""Frames of a video by time, for tests to look at."""

import numpy as np

from tlrr_jax.video.container import read_timeline
from tlrr_jax.video.decoding import decode, frames_for


def grey(time):
    """Brightness tells the time: 0.1 s is two levels."""
    return np.full((48, 64, 3), round(20 * time) % 240, np.uint8)


def thumbnails(path, times, height=90):
    timeline = read_timeline(path)
    packets, where = frames_for(timeline, np.asarray(times, np.float64))
    images = [
        image.resize((max(round(height * image.width / image.height), 1), height))
        for image in decode(path, timeline, packets)
    ]
    return [images[index] for index in where]


def told_times(path, times):
    """The time that each frame's brightness tells."""
    return np.array([np.mean(image) / 20 for image in thumbnails(path, times)])


def noise(time):
    random = np.random.default_rng(0)
    texture = random.integers(0, 256, (12, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    return np.roll(texture, round(10 * time), axis=1)
