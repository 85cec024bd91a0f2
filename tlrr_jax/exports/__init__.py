"""Answers as text, spreadsheets, subtitles, editors' timelines and video clips."""
