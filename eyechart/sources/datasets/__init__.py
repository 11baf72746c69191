"""Public VQA datasets as sources of cases."""
