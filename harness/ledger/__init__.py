"""The append-only event log, the tables derived from it, and artifacts."""
