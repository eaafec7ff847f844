"""The API's handlers: a module for each service of proto/. `api/routes.py` lists them by method."""
