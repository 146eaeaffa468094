"""One module for each command, named after it. Each imports the library only when it runs."""
