"""Recipes, folds, the feature cache, the Trainer, and publishing."""
