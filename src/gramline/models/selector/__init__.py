"""Selection of in-domain text by cross-entropy difference (Moore and Lewis 2010)."""
