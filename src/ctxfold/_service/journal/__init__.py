"""What the proxy records: sessions, requests, and what those cost and saved."""
