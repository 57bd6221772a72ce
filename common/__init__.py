"""Plumbing that several stages share. It holds no physics."""
