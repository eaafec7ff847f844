"""Reading sets: stored scans that several people read on their own, to validate, test or train."""
