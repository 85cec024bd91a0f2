"""What is said in videos: their subtitles, searched by phrase and by meaning."""
