"""Users' tables and settings, read as people save them, with messages that name the fault."""
