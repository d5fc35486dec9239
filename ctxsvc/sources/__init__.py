"""What can go into the block beside a history, and how the block is made of it."""
