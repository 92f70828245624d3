"""The neural model: first the mean of the return, then its shape around that mean."""
