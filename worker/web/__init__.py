"""What a worker serves over HTTP: health, metrics, requests, events and the dashboard."""
