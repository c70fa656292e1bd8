"""Scoring models on labelled data: tasks, scores, intervals and comparisons."""
