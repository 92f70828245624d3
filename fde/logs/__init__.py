"""Table → Transitions."""
