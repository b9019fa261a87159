"""HCL text, to evaluated blocks with positions, to typed settings."""
