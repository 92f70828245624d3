"""What runs inside child processes. The API and the worker call these by name, and never import them."""
