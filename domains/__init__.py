"""Recipes, and the path from their sources to a token store."""
