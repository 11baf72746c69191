"""All that a sceptic must read. It uses the standard library alone, and nothing else of eyechart.

Start at `verify.py`, which makes every decision to trust a study, and go on to `score.py`.
"""
