"""Getting a summary from a model, in time, and without letting its failure block a request."""
