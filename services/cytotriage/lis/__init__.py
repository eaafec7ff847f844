"""Reads and writes a laboratory system's messages: HL7 v2 and FHIR. Nothing here uses the database."""
