"""What the API and the methylation service share: sign-in, roles, blinding, and gRPC and JSON on one port."""
