"""The version of this project, which results name beside their numbers."""

VERSION = "0.15.0"
