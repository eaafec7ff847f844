"""Infinium arrays: from IDAT files or a beta table to clean betas and cell fractions."""
