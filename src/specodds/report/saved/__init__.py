"""Saved results. A file holds what is shown, as plain data, and none of the objects that computed it.

docs/saving.md specifies the format. Every later release must open it whole."""
