"""The API's handlers, grouped by the services of proto/. `api/routes.py` lists them by method."""
