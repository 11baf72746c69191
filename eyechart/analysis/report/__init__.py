"""A study for people to read: one HTML page, or every call as a spreadsheet."""
