"""Reading and writing users' signal files."""
