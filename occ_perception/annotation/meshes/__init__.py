"""Textured shapes and meshes, aligned by image matches."""
