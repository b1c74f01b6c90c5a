"""Live pictures of streams, in a browser."""
