"""Recording streams to MCAP files, and replaying them. docs/recording.md has the format."""
