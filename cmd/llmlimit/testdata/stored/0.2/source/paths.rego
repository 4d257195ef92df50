package llmlimit.tables

paths contains {"path": "/bots/*/answer", "endpoint": "chat", "model_after": "/bots/"}
