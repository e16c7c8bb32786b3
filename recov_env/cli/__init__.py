"""The `recov` command. Each module imports its heavy parts on use, so that --help is quick."""
