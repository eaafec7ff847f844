"""The identity providers for single sign-on. These modules need the extra `sso`."""
