"""One model behind HTTP, a WebSocket and a page. It needs the `server` extra."""
