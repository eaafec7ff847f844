"""The dispatcher service: turns uploads into tasks, and requeues the tasks of lost workers."""
