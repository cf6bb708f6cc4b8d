"""Times gpushap beside other libraries, on the same model, rows and threads."""
