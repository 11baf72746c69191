"""Fetching a published study from a Hugging Face dataset. Standard library only."""
