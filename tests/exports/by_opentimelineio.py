"""Prints as JSON what OpenTimelineIO makes of a timeline file, or of frame numbers.

It has no build for our Python, so the tests run this with another one, named by TLRR_TEST_OTIO.
"""

import json
import sys

import opentimelineio as otio


def described(clip):
    span, media = clip.source_range, clip.media_reference
    seen = {
        "name": clip.name,
        "url": media.target_url,
        "source": [span.start_time.value, span.duration.value],
        "markers": [marker.name for marker in clip.markers],
        "comments": list(clip.metadata.get("cmx_3600", {}).get("comments", ())),
        "at": clip.range_in_parent().start_time.to_seconds(),
    }
    if media.available_range:
        first, ends = media.available_range.start_time, (span.start_time, span.end_time_exclusive())
        seen["first"] = [first.value, first.rate]
        seen["frames_in_file"] = [
            round((end - first).value_rescaled_to(first.rate)) for end in ends
        ]
    return seen


def timeline(path, options):
    read = otio.adapters.read_from_file(path, **options)
    return {
        kind: [described(clip) for track in tracks[:1] for clip in track.find_clips()]
        for kind, tracks in (("video", read.video_tracks()), ("audio", read.audio_tracks()))
    }


def timecodes(frames, rate, drops):
    times = (otio.opentime.RationalTime(frame, rate) for frame in frames)
    return [otio.opentime.to_timecode(time, rate, drops) for time in times]


if __name__ == "__main__":
    name, *arguments = json.load(sys.stdin)
    json.dump({"timeline": timeline, "timecodes": timecodes}[name](*arguments), sys.stdout)
