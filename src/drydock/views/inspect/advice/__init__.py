"""Why a variant is slow, by source line, and what to try."""
