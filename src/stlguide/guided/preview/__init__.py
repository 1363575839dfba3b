"""The preview guide: it sees whole funnels ahead, on a linear model that is fitted to rollouts."""
