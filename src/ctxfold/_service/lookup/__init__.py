"""Getting back what has left a view: search, recall, query, and the tools that offer those to an agent."""
