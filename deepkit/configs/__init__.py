"""What makes an object savable: its config, the registry of names, and checks of arguments."""
