"""The sections of a report. Each turns what ran into blocks."""
