"""Figures as people read them: a page, a table and a sheet to mark."""
