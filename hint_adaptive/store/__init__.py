"""The journal of a study's raw facts, and the evidence gathered from it."""
