"""Every module here with a function `command` is a subcommand of that name."""
