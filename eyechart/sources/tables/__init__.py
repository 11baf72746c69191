"""Case tables: from a file as someone saved it, through rows of text, to cases."""
