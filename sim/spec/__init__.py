"""What a user can say: frozen models, and the units they are written in."""
