"""Finds, loads and ships users' code: protocols, sampling policies, filters and sink methods."""
