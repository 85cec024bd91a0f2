"""How well and how fast subtitles are searched."""
