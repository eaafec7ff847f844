"""Object storage, in a folder, a Cloud Storage bucket or an S3 bucket. `opening` chooses by the address."""
