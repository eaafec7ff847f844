"""`cytotriage doctor` and its checks."""
