"""Where the product meets a team's tools. Each module is imported only by the operation that needs it."""
