"""Text, workbooks and frames as tables of cells, and cells as numbers."""
