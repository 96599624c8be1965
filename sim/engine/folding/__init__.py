"""Gathering ranks into cohorts and links into classes, so that a large job needs few agents."""
