"""Reading the number in a reply, and writing one."""
