"""The formats that a laboratory system speaks: HL7 v2 and FHIR. Nothing here knows of the database."""
