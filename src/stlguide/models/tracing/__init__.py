"""JAX functions, translated into expressions."""
