"""Answers as text, JSON, spreadsheets and video clips."""
