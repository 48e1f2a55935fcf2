"""Node files and link files."""
