"""The services. None imports another, and `web` is the layer under `api` and `methylation`."""
