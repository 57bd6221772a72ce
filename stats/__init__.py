"""From scored events to a pyhf workspace, significances, CLs limits and scans."""
