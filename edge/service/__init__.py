"""The running service, and the requests that commands send it."""
