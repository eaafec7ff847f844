"""DNA methylation assays: from instrument files to models and scores."""
