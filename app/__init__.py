"""The service: routes, SQL tables, file storage, settings and the command line."""
