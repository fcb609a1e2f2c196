"""Long texts: reading EPUB, resuming after a kill, and subtitles."""
