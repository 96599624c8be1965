"""Other tools' files as scenarios and clusters. Nothing in them is ever run."""
