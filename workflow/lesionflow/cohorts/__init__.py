"""From indexed images to labelled cases, their cohorts and their caches."""
