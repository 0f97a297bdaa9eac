"""Frozen types: what a study is, its space, its raw records and its results."""
