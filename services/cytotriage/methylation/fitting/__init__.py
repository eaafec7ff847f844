"""The statistics that the discovery methods share. Matrices have a row for each sample."""
