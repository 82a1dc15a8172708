"""The course: lessons, and exercises that mark themselves."""
