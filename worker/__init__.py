"""Celery: claims work, runs it in a child process, records the outcome."""
