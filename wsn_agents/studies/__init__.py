"""Many runs: the grids and tables of `sweep`, and the search of `plan`."""
