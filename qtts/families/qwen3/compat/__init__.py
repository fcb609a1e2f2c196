"""The files of other Qwen3-TTS engines: their models, their vocoder and their voices."""
