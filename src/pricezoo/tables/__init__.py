"""From files and tables to checked arrays."""
