"""From files to tables of text, and from that text to percentages, markers and joins."""
