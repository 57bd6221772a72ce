"""What the executor needs to start, reach and end its workers."""
