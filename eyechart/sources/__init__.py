"""What to ask: study files, case tables, datasets, images and other tools' logs, and registering them."""
