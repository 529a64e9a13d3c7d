"""Holds the jobs that are run now and then: setting up, backups, design studies and trials."""
