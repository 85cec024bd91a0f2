"""The accuracy of searching, measured through the calls that users make."""
