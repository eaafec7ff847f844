"""Object storage, in a folder or a Cloud Storage bucket."""
