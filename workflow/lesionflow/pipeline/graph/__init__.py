"""Every stage: the function that it calls, what it reads and what it writes."""
