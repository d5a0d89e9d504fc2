"""Text as such: its words, passages and names, and ranking, shortening, quoting and redacting it."""
