"""A module for each service of proto/, with a function for each method. Rights are checked before any is called."""
