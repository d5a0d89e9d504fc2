"""Fitting the ranker to recorded transcripts, or to generated workflows. Only `fit` needs numpy and scipy."""
