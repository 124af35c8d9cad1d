"""The public calls: each checks its options, reads its data and hands both to the core."""
