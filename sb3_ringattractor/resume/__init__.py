"""Snapshots, from which an interrupted run resumes exactly."""
