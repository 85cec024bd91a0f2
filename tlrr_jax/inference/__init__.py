"""From a video file and a sentence to the moment."""
