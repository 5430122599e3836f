"""The `wakeline` command."""
