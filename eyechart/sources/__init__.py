"""What to ask: study files, case tables, datasets, images and the rule tables."""
