"""From files and frames to blocks of parsed columns, and from scores back to files."""
