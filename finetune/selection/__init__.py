"""Candidates, their fine-tunes, and the choice among them on dev."""
