"""Frames of a video by time, for tests to look at."""

import numpy as np

from tlrr_jax.video.container import read_timeline
from tlrr_jax.video.decoding import decode, frames_for


def thumbnails(path, times, height=90):
    timeline = read_timeline(path)
    packets, where = frames_for(timeline, np.asarray(times, np.float64))
    images = [
        image.resize((max(round(height * image.width / image.height), 1), height))
        for image in decode(path, timeline, packets)
    ]
    return [images[index] for index in where]
