"""Fit the constants in fitted.json to labelled data, with cross-validation by drive."""
