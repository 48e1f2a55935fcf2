"""How samples get to the sink: routing, forwarding and the sink's inbox."""
