"""The `featmatch` command, a file per subcommand."""
