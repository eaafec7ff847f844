"""What the services stand on: storage, events, the queue, logs and probes."""
