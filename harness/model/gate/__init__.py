"""The rules that decide whether a change may land: scope, protection, checks and reviews."""
