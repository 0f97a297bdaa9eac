"""The web page, and the report that holds the same views in one file."""
