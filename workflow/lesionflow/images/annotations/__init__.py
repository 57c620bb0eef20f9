"""Outlines as drawing tools save them, and the pictures that they belong to."""
