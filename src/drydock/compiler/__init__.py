"""The only importer of Triton. Importing this package does not import it; the child processes' modules do."""
