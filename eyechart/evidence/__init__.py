"""The files of a study, and everything that decides whether to trust them. Standard library only."""
