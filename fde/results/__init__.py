"""Answers as people read them: frames, plots and reports. Nothing here imports torch."""
