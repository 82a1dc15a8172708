"""What only a teacher's framework has: a diagnosis, a step with its working shown, and a course."""
