"""Spec → Policy. A new kind is one file, and one line in `policy.KINDS`."""
