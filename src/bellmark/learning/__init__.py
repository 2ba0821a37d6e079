"""Values and policies learned by trial."""
