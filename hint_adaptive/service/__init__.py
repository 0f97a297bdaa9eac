"""The long-running service and its client. Importing the client loads neither FastAPI nor Ray."""
