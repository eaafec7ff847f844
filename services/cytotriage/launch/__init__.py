"""Puts the stages and services together for each setting: `analyze`, `serve` and a cluster."""
