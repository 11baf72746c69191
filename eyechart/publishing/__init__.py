"""Pinning a study, and publishing it to a Hugging Face dataset."""
