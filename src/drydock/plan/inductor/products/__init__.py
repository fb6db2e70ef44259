"""Matrix products and convolutions: one template, what is fused into it, and how it is launched."""
