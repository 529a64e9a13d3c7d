"""Translates what each kind of agent prints into one form of event, for a person to read."""
