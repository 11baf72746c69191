"""The release number, recorded in every study."""

VERSION = "0.1.0"
