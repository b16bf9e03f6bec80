"""From a run's nodes to a TFLite graph."""
