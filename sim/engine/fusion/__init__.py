"""Playing a run of computes and calls as one timeout, while nothing disturbs it."""
