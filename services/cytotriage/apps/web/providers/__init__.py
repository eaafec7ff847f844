"""Those who vouch for people. These modules need the extra `sso`."""
