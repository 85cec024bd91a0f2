"""Subtitle files and text tracks for tests."""

from fractions import Fraction

import av
import pysubs2


def write_subtitles(path, *cues):
    """Each cue is its start, end and text. The format follows the suffix."""
    file = pysubs2.SSAFile()
    file.events = [pysubs2.SSAEvent(round(a * 1000), round(b * 1000), text) for a, b, text in cues]
    path.write_text(file.to_string(path.suffix[1:].lower()), encoding="utf-8")
    return path


def with_tracks(path, video, *files, shift=0):
    """A copy of the video that holds the subtitle files, with all timestamps later by `shift`."""
    with av.open(str(path), "w") as out:
        sources = [av.open(str(source)) for source in (video, *files)]
        streams = [out.add_stream_from_template(source.streams[0]) for source in sources]
        for source, stream in zip(sources, streams, strict=True):
            with source:
                for packet in (packet for packet in source.demux() if packet.size):
                    ticks = int(Fraction(shift) / packet.time_base)
                    packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks
                    packet.stream = stream
                    out.mux(packet)
    return path


def with_timed_text(path, video, *cues):
    """A copy of the video with MP4's kind of text track."""
    with av.open(str(path), "w") as out, av.open(str(video)) as source:
        pictures = out.add_stream_from_template(source.streams[0])
        text = out.add_stream("mov_text")
        text.time_base = Fraction(1, 1000)
        text.codec_context.subtitle_header = pysubs2.SSAFile().to_string("ass").encode()
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = pictures
            out.mux(packet)
        for start, end, line in cues:
            packet = av.Packet(len(line.encode()).to_bytes(2) + line.encode())
            packet.stream, packet.time_base = text, Fraction(1, 1000)
            packet.pts = packet.dts = round(1000 * start)
            packet.duration = round(1000 * (end - start))
            out.mux(packet)
    return path
