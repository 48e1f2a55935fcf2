"""Where shards live: threads, or Ray actors. Nothing else imports Ray."""
