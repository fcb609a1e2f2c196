"""Writing a book out: where each segment falls in time, the audio files, and the subtitles."""
