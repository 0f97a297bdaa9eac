"""What happens where a pair interacts, from a study's evidence and its estimates.

`builder` gathers the methods, each a function over arrays. A client imports only `document` and `request`.
"""
