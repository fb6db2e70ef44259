"""What advice needs to know of a variant's IR and assembly."""
