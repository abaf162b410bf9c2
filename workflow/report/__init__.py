"""Views of the records. All of them can be deleted and rebuilt."""
