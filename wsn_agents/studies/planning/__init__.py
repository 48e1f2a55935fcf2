"""The search behind `wsn plan`: trial runs on a pilot recording."""
