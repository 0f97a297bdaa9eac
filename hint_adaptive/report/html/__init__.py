"""A report as HTML: the notebook's table, and the views that the live page and the saved file share."""
