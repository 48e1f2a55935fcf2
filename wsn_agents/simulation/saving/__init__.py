"""What a run keeps on disk, and when it may use or replace what is there."""
