"""What a reader must know about the layers, rows and scores of any question."""
