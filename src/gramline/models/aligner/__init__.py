"""Word alignment: IBM 1, the diagonal IBM 2 and the HMM, trained by agreement."""
