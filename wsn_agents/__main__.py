"""`python -m wsn_agents` is the `wsn` command."""

from wsn_agents.cli import main

main()
