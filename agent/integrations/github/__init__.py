"""GitHub, through the `gh` program and the login that the user has there."""
