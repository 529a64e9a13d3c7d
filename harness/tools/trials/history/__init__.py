"""Makes a suite from a project's history, and replays that history as scripted work."""
