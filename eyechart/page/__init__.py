"""The page on which a person answers, labels or grades, and the server behind it."""
