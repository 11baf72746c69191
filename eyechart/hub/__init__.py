"""Pins and the Hugging Face Hub: finding, fetching, pinning and publishing a study.

Only `publish` needs more than the standard library.
"""
