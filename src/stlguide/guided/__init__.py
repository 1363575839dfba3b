"""The paper's method: funnels, guides, PI2 online, and training offline."""
