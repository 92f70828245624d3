"""How far to trust an answer: intervals, checks that need no truth, and rankings."""
