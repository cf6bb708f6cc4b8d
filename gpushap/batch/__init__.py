"""Result folders, and the streaming job that fills them."""
