"""Sends each finished slide in a scanner's folder to storage, once."""
