"""The torch back end: the network, and the checkpoint that holds it. No Lightning or Hydra."""
