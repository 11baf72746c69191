"""Images: `loading` makes a file fit to send, and `store` keeps it in a registration."""
