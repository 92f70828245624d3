"""Batches of return distributions. Every family offers the operations of `Distribution`."""
