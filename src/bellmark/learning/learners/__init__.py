"""The learners. Each file holds only what makes its learner different."""
