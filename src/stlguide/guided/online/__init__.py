"""The online stage: guided PI2 over feedforward inputs and funnels. NumPy alone."""
