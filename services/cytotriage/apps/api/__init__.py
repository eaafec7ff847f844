"""The API of proto/, as gRPC and JSON, behind sign-in. It also serves the dashboard."""
