"""How each part of the users' events is stored and erased. An event type's row names its parts."""
